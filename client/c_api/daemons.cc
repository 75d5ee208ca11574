// polaris/c_api.h: the calls that watch and administer daemons.
#include <algorithm>
#include <deque>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/boundary/process.h"
#include "client/c_api/handles.h"

namespace polaris::c_api {
namespace {

constexpr absl::Duration kTimeToList = absl::Seconds(2);
// The answer comes once the session's memory has been wiped.
constexpr absl::Duration kTimeToEnd = absl::Minutes(2);

struct FoundDaemon : Described<polaris_daemon_info_t> {
  FoundDaemon(internal::SurveyReply found, internal::Settings used)
      : reply(std::move(found)),
        settings(std::move(used)),
        infos(internal::ListedDevice::AllOf(reply.listing, reply.server)) {
    const absl::Status accepting = reply.CheckAccepting();
    server = reply.server.c_str();
    answered = reply.status.ok();
    refusal = parts.Copy(accepting.message());
    advice = accepting.ok()
                 ? ""
                 : parts.Copy(internal::NobodyAnswers({reply}).message());
    version = reply.listing.daemon_version().c_str();
    instance = reply.listing.instance().c_str();
    sessions = static_cast<int>(reply.listing.sessions());
    devices = parts.OfEach(infos);
    device_count = infos.size();
    why_no_devices = reply.listing.problem().c_str();
  }

  static const FoundDaemon& Of(const polaris_daemon_info_t* daemon) {
    ThrowIfFailed(internal::RefuseIfUnusable());
    return static_cast<const FoundDaemon&>(NotNull(daemon, "the daemon"));
  }

  void Call(const char* method, absl::Duration time,
            const google::protobuf::MessageLite& request,
            google::protobuf::MessageLite& response) const {
    ThrowIfFailed(reply.status);
    const absl::Status status = reply.channel->Call(
        method, {time, absl::Now() + time}, request, response);
    ThrowIfFailed(!status.ok() && reply.channel->timed_out()
                      ? internal::NoAnswer()
                      : status);
  }

  const internal::SurveyReply reply;
  const internal::Settings settings;
  const std::vector<internal::ListedDevice> infos;
};

struct FoundDaemons : Described<polaris_daemon_list_t> {
  std::deque<FoundDaemon> found;
  std::vector<const polaris_daemon_info_t*> pointers;
};

}  // namespace

extern "C" {

polaris_error_t* polaris_find_daemons(const polaris_client_options_t* options,
                                      polaris_daemon_list_t** list) {
  return Create(list, [&] {
    ThrowIfFailed(internal::RefuseIfUnusable());
    const auto where =
        ValueOrThrow(internal::ReadPoolOptions(ReadClientOptions(options)));
    const std::vector<internal::SurveyReply> replies = internal::Survey(where);
    auto made = std::make_unique<FoundDaemons>();
    for (const internal::SurveyReply& reply : replies) {
      made->pointers.push_back(
          &made->found.emplace_back(reply, where.settings));
    }
    made->daemons = made->pointers.data();
    made->daemon_count = made->pointers.size();
    made->problem =
        std::ranges::any_of(made->found, &FoundDaemon::answered)
            ? ""
            : made->parts.Copy(internal::NobodyAnswers(replies).message());
    return made.release();
  });
}

void polaris_daemon_list_destroy(polaris_daemon_list_t* list) {
  const internal::ApiCallScope scope;
  if (!internal::Unusable()) delete static_cast<FoundDaemons*>(list);
}

polaris_error_t* polaris_daemon_get_usage(const polaris_daemon_info_t* daemon,
                                          polaris_usage_t** usage) {
  return Create(usage, [&] {
    v1::ListSessionsResponse response;
    FoundDaemon::Of(daemon).Call("ListSessions", kTimeToList,
                                 v1::ListSessionsRequest(), response);
    auto made = std::make_unique<Described<polaris_usage_t>>();
    const auto& kept = *made->parts.Keep(std::move(response));
    made->tenants = made->parts.OfEach(kept.tenants());
    made->tenant_count = kept.tenants_size();
    made->sessions = made->parts.OfEach(kept.sessions());
    made->session_count = kept.sessions_size();
    return made.release();
  });
}

void polaris_usage_destroy(polaris_usage_t* usage) {
  Described<polaris_usage_t>::Destroy(usage);
}

polaris_error_t* polaris_daemon_end_session(const polaris_daemon_info_t* daemon,
                                            uint64_t session) {
  return Catch([&] {
    v1::EndSessionRequest request;
    request.set_id(session);
    v1::EndSessionResponse response;
    FoundDaemon::Of(daemon).Call("EndSession", kTimeToEnd, request, response);
  });
}

polaris_error_t* polaris_daemon_open_device(const polaris_daemon_info_t* daemon,
                                            int index,
                                            polaris_device_t** device) {
  return Create(device, [&] {
    const FoundDaemon& found = FoundDaemon::Of(daemon);
    if (index < 0 || index >= std::ssize(found.infos)) {
      ThrowIfFailed(Invalid("there is no device ", index, "; the daemon has ",
                            found.infos.size()));
    }
    auto session =
        internal::Session::Open({found.reply.endpoint}, found.settings,
                                absl::Now() + internal::kDialTimeout);
    if (!session.ok())
      ThrowIfFailed(
          internal::NoSession({{found.reply.server, session.status()}}));
    return new polaris_device_t{
        *std::move(session),
        std::make_shared<internal::ListedDevice>(found.infos[index])};
  });
}

}  // extern "C"
}  // namespace polaris::c_api
