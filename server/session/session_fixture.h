// Sessions with no network: a test plays the caller and sets the clock.
#ifndef SERVER_SESSION_SESSION_FIXTURE_H_
#define SERVER_SESSION_SESSION_FIXTURE_H_

#include <deque>
#include <mutex>

#include "base/log.h"
#include "server/session/session_table.h"
#include "tests/support/test_device.h"
#include "tests/support/testing.h"
#include "tests/support/text_proto.h"

namespace polaris::server {

class FakeCaller final : public Caller {
 public:
  void Post(std::shared_ptr<const Outcome> outcome) override {
    std::lock_guard lock(mutex_);
    results_.push_back(outcome->result);
  }
  void Flush() override {}
  void Abort(const absl::Status& /*why*/) override {}

  size_t waiting() {
    std::lock_guard lock(mutex_);
    return results_.size();
  }

  v1::Result Next() {
    if (!Eventually([this] { return waiting() > 0; })) {
      return ResultOf(absl::DeadlineExceededError("no result came"));
    }
    std::lock_guard lock(mutex_);
    v1::Result result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

 private:
  std::mutex mutex_;
  std::deque<v1::Result> results_;
};

class SessionFixture : public testing::Test {
 protected:
  SessionFixture() {
    SetLogLevel(LogLevel::kWarning);
    token_ = table_.Open({}, identity_, "test").value().session();
    session_ = table_.Find(token_, identity_).value();
    EXPECT_THAT(session_->Attach(caller_), IsOk());
  }

  absl::Status Send(const v1::Command& command) {
    absl::Status status = session_->Submit(command, caller_).status();
    session_->Advance();
    return status;
  }
  absl::Status Next() { return StatusOf(caller_->Next()); }
  v1::Result Result(const v1::Command& command) {
    const absl::Status status = Send(command);
    return status.ok() ? caller_->Next() : ResultOf(status);
  }
  absl::Status Do(const v1::Command& command) {
    return StatusOf(Result(command));
  }

  uint64_t Malloc(uint64_t size, const char* more = "") {
    return Result(Text("malloc { size: $0 $1 }", size, more)).malloc().handle();
  }
  template <typename T>
  T Read(uint64_t handle) {
    T value{};
    Result(Text("memcpy { kind: COPY_KIND_DEVICE_TO_HOST size: $0 "
                "source { handle: $1 } }",
                sizeof(T), handle))
        .memcpy()
        .data()
        .copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }
  // Adds 1 to the buffer's first int, once the Gate lets it.
  static v1::Command Increment(uint64_t handle, const std::string& order = "") {
    return Text(
        "run_kernel { kernel: 'gated' arguments { buffer { handle: $0 } } $1 }",
        handle, order.empty() ? "" : "order { " + order + " }");
  }
  uint64_t Used() {
    const std::vector<uint64_t> used =
        cards_->all()[0]->memory().usage().by_bank;
    return used[0] + used[1];
  }

  std::atomic<Instant> now_;
  const std::shared_ptr<Tenant> tenant_ =
      std::make_shared<Tenant>("test", Tenant::Settings{});
  const std::shared_ptr<Identity> identity_ =
      std::make_shared<Identity>(tenant_);
  const std::shared_ptr<Cards> cards_ = MakeCards(64 * kMiB, 2, 2);
  SessionTable table_{*cards_, {.now = [this] { return now_.load(); }}};
  const std::shared_ptr<FakeCaller> caller_ = std::make_shared<FakeCaller>();
  std::string token_;
  std::shared_ptr<Session> session_;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_SESSION_FIXTURE_H_
