// polaris-card: drives one card through XRT for polarisd, which starts it. See
// card_protocol.h.
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <thread>

#include "base/descriptors.h"
#include "base/version.h"
#include "server/device/xrt/card/call_server.h"

namespace polaris::server::xrt_backend {
namespace {

enum Word { kRelease = 1, kBdf, kDumpable, kWords };

void ServeLine(int line, CallServer& server) {
  while (true) {
    wire::Request request;
    const ReceivedMessage message =
        ReceiveWithDescriptors<1>(line, &request, sizeof(request));
    if (message.size != sizeof(request)) _exit(0);
    const wire::Reply reply = server.Answer(
        request, message.files.empty() ? -1 : message.files[0].get());
    if (!SendWithDescriptors(line, wire::BytesOf(reply))) _exit(0);
  }
}

int Main(int count, char** words) {
  if (count != kWords || std::strcmp(words[kRelease], kVersion) != 0) {
    std::fprintf(stderr,
                 "polaris-card is only for polarisd %s to start; restart a "
                 "daemon that has been upgraded\n",
                 kVersion);
    return 2;
  }
  // It maps tenants' data, so it is as private as the daemon.
  if (std::strcmp(words[kDumpable], "1") != 0) prctl(PR_SET_DUMPABLE, 0);
  CallServer server(words[kBdf]);
  for (int i = 0; i < wire::kLines; ++i) {
    std::thread(ServeLine, wire::kFirstLine + i, std::ref(server)).detach();
  }
  // This thread never calls XRT, so the process cannot outlive the daemon.
  pollfd daemon_gone{wire::kLaunchSocket, 0, 0};
  TEMP_FAILURE_RETRY(poll(&daemon_gone, 1, -1));
  _exit(0);
}

}  // namespace
}  // namespace polaris::server::xrt_backend

int main(int argc, char** argv) {
  return polaris::server::xrt_backend::Main(argc, argv);
}
