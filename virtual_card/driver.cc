#include "virtual_card/driver.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "virtual_card/refusal.h"
#include "virtual_card/worker.h"

namespace polaris::virtual_card {
namespace {

// Every close() and poll() of the program asks this, in signal handlers and
// forked children too. Linux's default limit on descriptors is its size.
std::array<bool, 1 << 20> is_client;

bool InTable(int descriptor) {
  return descriptor >= 0 && static_cast<size_t>(descriptor) < is_client.size();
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

std::shared_ptr<Card> CurrentCard(const char* folder, int index) {
  Driver& driver = TheDriver();
  std::lock_guard lock(driver.cards_mutex);
  if (driver.controls == nullptr) {
    auto controls = MapControls(folder);
    if (!controls.ok()) Refuse(EIO);
    driver.controls = *std::move(controls);
  }
  std::shared_ptr<Card>& card = driver.cards[index];
  if (card == nullptr || card->unplugged()) {
    auto worker = OpenWorker(index);
    if (!worker.ok()) Refuse(EIO);
    card =
        std::make_shared<Card>(index, SysfsTree(folder),
                               (*driver.controls)[index], *std::move(worker));
  }
  return card;
}

}  // namespace

int OpenClient(const char* folder, int card) {
  auto client = std::make_shared<Client>(CurrentCard(folder, card));
  const int descriptor = client->NewDescriptor();
  if (!InTable(descriptor)) {
    close(descriptor);
    Refuse(EMFILE);
  }
  std::lock_guard lock(TheDriver().clients_mutex);
  TheDriver().clients[descriptor] = std::move(client);
  std::atomic_ref(is_client[descriptor]).store(true);
  return descriptor;
}

std::shared_ptr<Client> FindClient(int descriptor) {
  if (!InTable(descriptor) || !std::atomic_ref(is_client[descriptor]))
    return nullptr;
  std::lock_guard lock(TheDriver().clients_mutex);
  const auto found = TheDriver().clients.find(descriptor);
  return found == TheDriver().clients.end() ? nullptr : found->second;
}

void ForgetClient(int descriptor) {
  // Destroyed outside the lock, because that closes descriptors too.
  const std::shared_ptr<Client> client = FindClient(descriptor);
  if (client == nullptr) return;
  std::lock_guard lock(TheDriver().clients_mutex);
  std::atomic_ref(is_client[descriptor]).store(false);
  TheDriver().clients.erase(descriptor);
}

}  // namespace polaris::virtual_card
