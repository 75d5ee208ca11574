#ifndef SERVER_SESSION_SESSION_TABLE_H_
#define SERVER_SESSION_SESSION_TABLE_H_

#include <chrono>
#include <future>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "server/session/session.h"

namespace polaris::server {

// All sessions of the daemon. Thread-safe.
class SessionTable {
 public:
  struct Options {
    // The default lease, and the shortest.
    std::chrono::milliseconds grace = std::chrono::seconds(10);
    std::chrono::milliseconds longest_lease = std::chrono::hours(1);
    Clock now = std::chrono::steady_clock::now;
  };

  // The cards must outlive the table.
  SessionTable(const Cards& cards, Options options);
  // Stops, and waits until every session and its work are gone.
  ~SessionTable();

  const Cards& cards() const { return environment_->cards; }

  absl::StatusOr<v1::OpenSessionResponse> Open(
      const v1::OpenSessionRequest& request, absl::string_view peer);

  // Renews the lease too.
  absl::StatusOr<std::shared_ptr<Session>> Find(absl::string_view token);

  // Calls `done` once the session's memory is free, on any thread.
  void Close(absl::string_view token,
             absl::AnyInvocable<void(absl::Status)> done);

  // Closes the sessions whose lease has run out. Returns how long it will be
  // before another can.
  std::chrono::nanoseconds ExpireLeases();

  // Closes all sessions, and refuses new ones.
  void Stop();

 private:
  void Retire(std::shared_ptr<Session> session, absl::string_view reason,
              absl::AnyInvocable<void(absl::Status)> done = nullptr);

  const Options options_;
  const std::shared_ptr<Tenant> tenant_ = std::make_shared<Tenant>(
      "default", Tenant::Settings{.administrator = true});
  Workers workers_;
  std::future<void> environment_released_;
  std::shared_ptr<const Session::Environment> environment_;

  std::mutex mutex_;
  bool stopped_ = false;
  uint64_t opened_ = 0;
  absl::flat_hash_map<std::string, std::shared_ptr<Session>> by_token_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_SESSION_TABLE_H_
