#include "server/session/session_table.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/protocol.h"
#include "server/session/limits.h"

namespace polaris::server {
namespace {

absl::Status Lost(absl::string_view reason) {
  return absl::NotFoundError(
      absl::StrCat("the session is lost, with all its buffers: ", reason));
}

absl::Status UnknownToken(absl::string_view token) {
  if (token.empty()) {
    return Invalid(
        "the call names no session; call OpenSession, and send its "
        "token as the metadata entry `",
        kSessionKey, "`");
  }
  return Lost("it was closed, its lease ran out, or the daemon restarted");
}

absl::Status CheckVersion(const v1::OpenSessionRequest& request) {
  const uint32_t oldest = std::max(request.min_version(), 1U);
  const uint32_t newest =
      request.max_version() == 0 ? oldest : request.max_version();
  if (oldest <= kProtocolVersion && kProtocolVersion <= newest) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the client speaks protocol versions ", oldest, " to ",
                   newest, ", but this daemon only version ", kProtocolVersion,
                   "; update polarisd"));
}

void DescribeLimits(v1::Limits& out) {
  out.set_max_message_bytes(limits::kMessageBytes);
  out.set_max_batch_bytes(limits::kBatchBytes);
  out.set_max_inline_bytes(limits::kInlineBytes);
  out.set_max_buffers(limits::kBuffersPerSession);
  out.set_max_queues(limits::kQueuesPerSession);
  out.set_max_queued_bytes(limits::kQueuedBytesPerSession);
}

}  // namespace

SessionTable::SessionTable(const Cards& cards, Options options)
    : options_(std::move(options)) {
  auto released = std::make_shared<std::promise<void>>();
  environment_released_ = released->get_future();
  environment_.reset(
      new Session::Environment{
          cards, workers_, options_.now,
          std::make_shared<Budget>("buffers in this daemon", limits::kBuffers),
          std::make_shared<Budget>("bytes queued in this daemon",
                                   limits::kQueuedBytes)},
      [released](const Session::Environment* environment) {
        delete environment;
        released->set_value();
      });
}

SessionTable::~SessionTable() {
  Stop();
  environment_.reset();
  environment_released_.wait();
}

absl::StatusOr<v1::OpenSessionResponse> SessionTable::Open(
    const v1::OpenSessionRequest& request, absl::string_view peer) {
  RETURN_IF_ERROR(CheckVersion(request));
  uint64_t random[3];
  if (getentropy(random, sizeof(random)) != 0) {
    return absl::InternalError("the kernel gave no random bytes for a token");
  }
  // Neither 0 nor near the top, however many handles follow.
  const uint64_t first_handle = (random[2] >> 2) + 1;
  const std::chrono::milliseconds lease(std::max<uint64_t>(
      options_.grace.count(),
      std::min<uint64_t>(request.lease_ms(), options_.longest_lease.count())));

  v1::OpenSessionResponse response;
  response.set_session(absl::StrFormat("%016x%016x", random[0], random[1]));
  response.set_version(kProtocolVersion);
  response.set_lease_ms(lease.count());
  DescribeLimits(*response.mutable_limits());

  std::unique_lock lock(mutex_);
  if (stopped_) return absl::UnavailableError("the daemon is stopping");
  if (by_token_.size() == limits::kSessions) {
    return Exhausted("past the limit of ", limits::kSessions,
                     " sessions in this daemon");
  }
  const std::string name = absl::StrCat("session ", ++opened_);
  by_token_[response.session()] = std::make_shared<Session>(
      environment_, tenant_, name, lease, first_handle);
  lock.unlock();
  Log(LogLevel::kInfo, absl::StrCat(name, " opened by ", peer));
  return response;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(
    absl::string_view token) {
  std::lock_guard lock(mutex_);
  const auto found = by_token_.find(token);
  if (found == by_token_.end()) return UnknownToken(token);
  found->second->Renew();
  return found->second;
}

void SessionTable::Close(absl::string_view token,
                         absl::AnyInvocable<void(absl::Status)> done) {
  std::unique_lock lock(mutex_);
  auto entry = by_token_.extract(token);
  lock.unlock();
  if (!entry) return done(UnknownToken(token));
  Retire(std::move(entry.mapped()), "its client closed it", std::move(done));
}

std::chrono::nanoseconds SessionTable::ExpireLeases() {
  const Instant now = options_.now();
  Instant next = now + options_.grace;
  std::lock_guard lock(mutex_);
  absl::erase_if(by_token_, [&](const auto& entry) {
    const Instant expiry = entry.second->Expiry();
    if (expiry <= now) {
      Retire(entry.second, "its lease ran out");
      return true;
    }
    next = std::min(next, expiry);
    return false;
  });
  return next - now;
}

void SessionTable::Stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  const auto sessions = std::exchange(by_token_, {});
  lock.unlock();
  for (const auto& [token, session] : sessions) {
    session->Close(Lost("the daemon is stopping"));
  }
}

void SessionTable::Retire(std::shared_ptr<Session> session,
                          absl::string_view reason,
                          absl::AnyInvocable<void(absl::Status)> done) {
  workers_.Post(
      [session = std::move(session), reason, done = std::move(done)]() mutable {
        session->Close(Lost(reason));
        Log(LogLevel::kInfo, absl::StrCat(session->name(), " ended: ", reason));
        if (done) done(absl::OkStatus());
      });
}

}  // namespace polaris::server
