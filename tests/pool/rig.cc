#include "tests/pool/rig.h"

#include <dlfcn.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "polaris.h"

namespace polaris {
namespace {

// Never destroyed, since a look-up can outlast the tests.
struct Hosts {
  static Hosts& Get() {
    static auto* const hosts = new Hosts;
    return *hosts;
  }
  std::mutex mutex;
  std::map<std::string, std::vector<std::string>> addresses;
  std::map<std::string, int> look_ups;
};

void Require(bool done) {
  if (!done) throw std::runtime_error(std::strerror(errno));
}

void ReportAndAwaitEnd(const char* pipe) {
  char byte = '.';
  Require(write(STDOUT_FILENO, &byte, 1) == 1);
  Require(read(std::stoi(pipe), &byte, 1) == 0);
}

}  // namespace

void SetAddresses(const std::string& name, std::vector<std::string> addresses) {
  std::lock_guard lock(Hosts::Get().mutex);
  Hosts::Get().addresses[name] = std::move(addresses);
  Hosts::Get().look_ups[name] = 0;
}

int LookUpsSinceChange(const std::string& name) {
  std::lock_guard lock(Hosts::Get().mutex);
  return Hosts::Get().look_ups[name];
}

DeadEnd::DeadEnd(Kind kind)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof(name);
  Require(bind(listener_, generic, size) == 0);
  Require(getsockname(listener_, generic, &size) == 0);
  address_ = "127.0.0.1:" + std::to_string(ntohs(name.sin_port));
  if (kind == kRefuses) return;
  Require(listen(listener_, kind == kDropsPackets ? 0 : 64) == 0);
  if (kind != kDropsPackets) return;
  // Linux ignores a SYN for a port whose backlog is full.
  filler_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  Require(connect(filler_, generic, size) == 0);
}

DeadEnd::~DeadEnd() {
  if (filler_ >= 0) close(filler_);
  close(listener_);
}

ClientOutcome RunClient(const char* start, const char* check,
                        const char* victim) {
  const pid_t mark = getpid();
  PolarisContext* context = nullptr;
  void* block = nullptr;
  const auto store = [&] {
    context = polaris_create_context(0);
    return context != nullptr &&
           polaris_malloc(context, sizeof(mark), &block) == POLARIS_OK &&
           polaris_memcpy(context, POLARIS_HOST_TO_DEVICE, block, &mark,
                          sizeof(mark)) == POLARIS_OK;
  };
  const auto is_stored = [&] {
    pid_t found = 0;
    return polaris_memcpy(context, POLARIS_DEVICE_TO_HOST, &found, block,
                          sizeof(found)) == POLARIS_OK &&
           found == mark;
  };
  ReportAndAwaitEnd(start);
  const bool stored = polaris_get_devices(nullptr, 0) > 0 && store();
  ReportAndAwaitEnd(check);
  if (!stored) return kBroken;
  if (is_stored()) return kUndisturbed;
  const bool blames = std::strstr(polaris_last_error(), victim) != nullptr;
  return blames && store() && is_stored() ? kRecovered : kBroken;
}

}  // namespace polaris

// Takes the place of the C library's, for the client library too.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                addrinfo** found) {
  static const auto real =
      reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  if (host == nullptr || !std::string_view(host).ends_with(".test")) {
    return real(host, service, hints, found);
  }
  polaris::Hosts& hosts = polaris::Hosts::Get();
  std::lock_guard lock(hosts.mutex);
  ++hosts.look_ups[host];
  *found = nullptr;
  addrinfo** end = found;
  for (const std::string& address : hosts.addresses[host]) {
    if (const int error = real(address.c_str(), service, hints, end)) {
      return error;
    }
    while (*end != nullptr) end = &(*end)->ai_next;
  }
  return *found == nullptr ? EAI_NONAME : 0;
}
