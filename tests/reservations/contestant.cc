// A client of contest_test.cc. It keeps a buffer on a shared card, and takes
// its turns with a reserved one. It exits with 1 at the first thing that is
// wrong.
//
//   contestant NUMBER ROUNDS LEASE_SECONDS FOLDER
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "base/descriptors.h"
#include "base/random.h"
#include "polaris/reservation.h"
#include "tests/support/test_kernels.h"

namespace polaris {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<uint32_t>;

void Require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

// A buffer of words that are marked with their owner, and what it must hold.
class Possession {
 public:
  Possession(const Device& device, uint32_t owner, Random& random)
      : words_(1000 + random.Skewed(50'000),
               server::MarkedWord(owner, random.Between(0, 255))),
        queue_(device.CreateQueue()),
        buffer_(device.Malloc(4 * words_.size())) {
    queue_.Write(buffer_, words_.data(), buffer_.size());
  }

  // A launch brings the buffer into a bank.
  void PutOnCard() {
    try {
      queue_.Run("krnl_arrayAdd", {buffer_, buffer_, buffer_, 0});
    } catch (const Error& error) {
      if (std::string(error.what()).find("is reserved by") == std::string::npos)
        throw;
    }
  }

  void Check() {
    Words read(words_.size());
    queue_.Read(read.data(), buffer_, buffer_.size());
    Require(read == words_, "its bytes have changed");
  }

 private:
  const Words words_;
  Queue queue_;
  const Buffer buffer_;
};

// Goes through both banks, and overwrites whatever is not the owner's.
void Rampage(const Device& card, uint32_t owner) {
  Queue queue = card.CreateQueue();
  for (const char* unit : {"rampage_1", "rampage_2"}) {
    const Buffer out = card.Malloc(4);
    queue.Run("rampage", {out, owner}, {"", {unit}});
    uint32_t found = 0;
    queue.Read(&found, out, sizeof(found));
    Require(found == 0, "it has seen another's bytes");
  }
}

// A holder locks the card's file. One that finds it locked says so in a second
// file. That is a fault only if the first holder's reservation still lives.
void HoldCard(const Reservation& reservation, uint32_t owner,
              const fs::path& folder, Random& random) {
  const Device card = reservation.OpenDevice();
  const std::string file = folder / (card.info().server + card.info().name);
  const Descriptor lock(open(file.c_str(), O_CREAT | O_RDWR, 0600));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    std::ofstream(file + ".wanted").put('\n');
    flock(lock.get(), LOCK_EX);
  }
  fs::remove(file + ".wanted");

  Possession own(card, owner, random);
  own.PutOnCard();
  Rampage(card, owner);
  std::this_thread::sleep_for(std::chrono::milliseconds(random.Skewed(200)));
  own.Check();

  const bool wanted = fs::exists(file + ".wanted");
  reservation.TimeLeft();
  Require(!wanted, "another held its card at the same time");
  std::ofstream(folder / "turns", std::ios::app) << file + "\n";
}

void Compete(uint32_t number, int rounds, std::chrono::seconds lease,
             const fs::path& folder) {
  Random random(number);
  const uint32_t owner = 1 + number % 255;
  const ClientOptions options{.lease = lease};
  const Client client(options);
  Possession kept(client.OpenDevice(number % client.ListDevices().size()),
                  owner, random);
  for (int round = 0; round < rounds; ++round) {
    kept.PutOnCard();
    HoldCard(Reservation({std::chrono::hours(1)}, options), owner, folder,
             random);
    kept.Check();
  }
}

}  // namespace
}  // namespace polaris

int main(int /*argc*/, char** argv) try {
  polaris::Compete(std::stoul(argv[1]), std::stoi(argv[2]),
                   std::chrono::seconds(std::stoi(argv[3])), argv[4]);
} catch (const std::logic_error& fault) {
  std::fprintf(stderr, "contestant %s: %s\n", argv[1], fault.what());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "contestant %s: %s\n", argv[1], error.what());
  return 2;
}
