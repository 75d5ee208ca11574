// The driver library's way in: the virtual cards of this process, and its
// descriptors of them.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "virtual_card/client.h"
#include "virtual_card/entries.h"
#include "virtual_card/refusal.h"
#include "virtual_card/report.h"
#include "virtual_card/worker.h"
#include "virtual_card/xocl.h"

namespace polaris::virtual_card {
namespace {

// For each of the cards' descriptors, the process that last used it; else 0.
// Every close() and poll() of the program asks this, in signal handlers and
// forked children too. Linux's default limit on descriptors is its size.
std::array<pid_t, 1 << 20> user_of;

// The process whose memory this is. A child of vfork() only borrows it.
std::atomic<pid_t> this_process = [] {
  pthread_atfork(nullptr, nullptr, [] { this_process = getpid(); });
  return getpid();
}();

bool InTable(int descriptor) {
  return descriptor >= 0 && static_cast<size_t>(descriptor) < user_of.size();
}

struct Driver {
  std::mutex cards_mutex;
  std::shared_ptr<Controls> controls;
  std::array<std::shared_ptr<Card>, kMaxCards> cards;

  std::mutex clients_mutex;
  std::map<int, std::shared_ptr<Client>> clients;
};

// Never destroyed: XRT closes its descriptors in static destructors.
Driver& TheDriver() {
  static auto* const driver = new Driver;
  return *driver;
}

// That of the XRT in this process, which may not be the one that polarisctl
// found. A process that has none speaks the older one.
xocl::Generation LoadedGeneration() {
  const auto look = [](dl_phdr_info* library, size_t, void* out) {
    if (!absl::StrContains(library->dlpi_name, "libxrt_core")) return 0;
    const absl::StatusOr<xocl::Generation> generation =
        xocl::GenerationOf(server::xrt_backend::XrtWith(library->dlpi_name));
    if (!generation.ok()) EndProgram(generation.status().message());
    *static_cast<xocl::Generation*>(out) = *generation;
    return 1;
  };
  xocl::Generation generation = xocl::Generation::kUpTo2_14;
  dl_iterate_phdr(look, &generation);
  return generation;
}

// The result of `call`, or else `failure` with errno set.
template <typename Result, typename Call>
Result Answer(Result failure, Call call) {
  try {
    return call();
  } catch (const std::system_error& refusal) {
    errno = refusal.code().value();
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
  }
  return failure;
}

std::shared_ptr<Card> CurrentCard(const char* folder, int index) {
  Driver& driver = TheDriver();
  std::lock_guard lock(driver.cards_mutex);
  if (driver.controls == nullptr) {
    auto controls = MapControls(folder);
    if (!controls.ok()) Refuse(EIO, controls.status().message());
    driver.controls = *std::move(controls);
  }
  std::shared_ptr<Card>& card = driver.cards[index];
  if (card == nullptr || card->unplugged()) {
    CardControls& controls = (*driver.controls)[index];
    card = std::make_shared<Card>(index, SysfsTree(folder), controls,
                                  OpenWorker(controls));
  }
  return card;
}

std::shared_ptr<Client> FindClient(int descriptor) {
  std::lock_guard lock(TheDriver().clients_mutex);
  const auto found = TheDriver().clients.find(descriptor);
  if (found == TheDriver().clients.end()) Refuse(EBADF);
  return found->second;
}

// Each process loads xclbins of its own, so these are not in the folder.
std::optional<std::string> OwnAttribute(absl::string_view path) {
  const absl::string_view name = path.substr(path.rfind('/') + 1);
  if (name != kUuidAttribute && name != kUnitsAttribute) return std::nullopt;
  std::lock_guard lock(TheDriver().cards_mutex);
  for (int index = 0; index < kMaxCards; ++index) {
    const std::shared_ptr<Card>& card = TheDriver().cards[index];
    if (card && !card->unplugged() &&
        absl::StrContains(path, SysfsTree::Bdf(index))) {
      return card->AttributePath(name);
    }
  }
  return std::nullopt;
}

void Locate(const char* folder, const char* path, char* out, size_t room) {
  snprintf(out, room, "%s",
           OwnAttribute(path).value_or(absl::StrCat(folder, path)).c_str());
}

int OpenClient(const char* folder, int card) {
  return Answer(-1, [&] {
    auto client =
        std::make_shared<Client>(CurrentCard(folder, card), LoadedGeneration());
    const int descriptor = client->NewDescriptor();
    if (!InTable(descriptor)) {
      close(descriptor);
      Refuse(EMFILE);
    }
    std::lock_guard lock(TheDriver().clients_mutex);
    TheDriver().clients[descriptor] = std::move(client);
    std::atomic_ref(user_of[descriptor]).store(this_process);
    return descriptor;
  });
}

bool IsClient(int descriptor) {
  return InTable(descriptor) && std::atomic_ref(user_of[descriptor]) != 0;
}

// Set while this thread is in xrt::bo::copy.
thread_local std::optional<CopyAddresses> intended_copy;

int CallClient(int descriptor, uint64_t request, void* argument) {
  std::atomic_ref(user_of[descriptor]).store(this_process);
  return Answer(-1, [&] {
    FindClient(descriptor)->Ioctl(request, argument, intended_copy);
    return 0;
  });
}

void* MapClient(int descriptor, uint64_t offset, uint64_t size) {
  return Answer(MAP_FAILED,
                [&] { return FindClient(descriptor)->Map(offset, size); });
}

void ClientPolled(int descriptor, bool readable) {
  Answer(0, [&] {
    FindClient(descriptor)->Polled(readable);
    return 0;
  });
}

void ForgetClient(int descriptor) {
  // A child that closes what it inherited must leave the parent's card alone,
  // and may find any lock taken for good.
  if (getpid() != this_process ||
      std::atomic_ref(user_of[descriptor]).exchange(0) != this_process) {
    return;
  }
  // Destroyed outside the lock, because that closes descriptors too.
  std::shared_ptr<Client> client;
  std::lock_guard lock(TheDriver().clients_mutex);
  if (const auto node = TheDriver().clients.extract(descriptor)) {
    client = std::move(node.mapped());
  }
}

// XRT gives the driver a sub-buffer's parent, and forgets the offset.
void NoteCopy(CopyFunction* copy, void* to, const void* from, size_t size,
              size_t from_offset, size_t to_offset) {
  // xrt::bo::address
  static const auto address = reinterpret_cast<uint64_t (*)(const void*)>(
      dlsym(dlopen(kXrtLibrary, RTLD_LAZY), "_ZNK3xrt2bo7addressEv"));
  intended_copy = {address(from) + from_offset, address(to) + to_offset};
  const absl::Cleanup forget = [] { intended_copy.reset(); };
  copy(to, from, size, from_offset, to_offset);
}

}  // namespace

extern "C" const Entries polaris_card_entries = {
    Locate,    OpenClient,   IsClient,     CallClient,
    MapClient, ClientPolled, ForgetClient, NoteCopy};

}  // namespace polaris::virtual_card
