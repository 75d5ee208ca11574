// Clients that check every byte, while four cards are reset, trip their
// firewalls and lose their processes. For a long run:
//
//   RESETS=1000 RESETS_SEED=1 bazel run //tests/backends:resets_test
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <thread>

#include "absl/strings/numbers.h"
#include "tests/backends/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

constexpr int kCards = 4;
constexpr int kClients = 6;
constexpr uint64_t kLargest = 2 * kMiB;

int Setting(const char* name, int otherwise) {
  const char* const text = std::getenv(name);
  int value = otherwise;
  EXPECT_TRUE(text == nullptr || absl::SimpleAtoi(text, &value)) << name;
  return value;
}

struct Tally {
  // The faults of each card that have begun, and after which it has worked.
  std::array<std::atomic<int>, kCards> begun{};
  std::array<std::atomic<int>, kCards> over{};
  std::atomic<int> commands = 0;
  std::atomic<int> losses_told = 0;
  // Comparisons of buffers that were on the host through a fault of their card.
  std::atomic<int> survivals = 0;
};

// One session, with buffers on all cards and the bytes that they should hold.
class CheckedClient {
 public:
  CheckedClient(uint64_t seed, Tally& tally) : random_(seed), tally_(tally) {}

  void Step() {
    Slot& slot = Pick();
    const int faults_over = tally_.over[slot.card];
    source_ = nullptr;
    try {
      slot.valid ? Use(slot) : Replace(slot);
      ++tally_.commands;
    } catch (const Error& error) {
      Judge(error, slot, faults_over);
    }
  }

  // Each buffer must hold its bytes, or say that they are lost.
  void CompareAll() {
    for (Slot& slot : slots_) {
      try {
        if (slot.valid) Compare(slot);
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kDataLost) << error.what();
        EXPECT_GT(tally_.begun[slot.card], slot.faults_before) << error.what();
      }
    }
  }

 private:
  struct Slot {
    int card = 0;
    bool valid = false;
    // The card's faults that were over when the buffer was made.
    int faults_before = 0;
    Buffer buffer = {};
    std::string bytes = {};
  };

  static std::vector<Slot> TwoForEachCard() {
    std::vector<Slot> slots(2 * size_t{kCards});
    for (size_t i = 0; i < slots.size(); ++i) slots[i].card = i % kCards;
    return slots;
  }

  Slot& Pick() { return slots_[random_.Between(0, slots_.size() - 1)]; }

  void Replace(Slot& slot) {
    slot.valid = false;
    slot.faults_before = tally_.over[slot.card];
    slot.bytes.assign(4 + random_.Skewed(kLargest), '\0');
    slot.buffer = client_.OpenDevice(slot.card).Malloc(slot.bytes.size());
    slot.valid = true;
  }

  void Compare(Slot& slot) {
    const bool outlived = tally_.over[slot.card] > slot.faults_before + 1;
    ASSERT_TRUE(ReadAll(queue_, slot.buffer) == slot.bytes)
        << "wrong bytes on card " << slot.card;
    tally_.survivals += outlived;
  }

  void Use(Slot& slot) {
    const uint64_t size = random_.Between(1, slot.bytes.size());
    const uint64_t at = random_.Between(0, slot.bytes.size() - size);
    const uint64_t choice = random_.Between(0, 99);
    if (choice < 2) return Replace(slot);
    if (choice < 6) return Launch(slot);
    if (choice < 50) return Compare(slot);
    std::string bytes(size, static_cast<char>(choice));
    if (choice < 60) {
      queue_.Fill(slot.buffer.At(at), choice, size);
    } else if (choice < 80) {
      bytes = random_.Bytes(size);
      queue_.Write(slot.buffer.At(at), bytes.data(), size);
    } else {
      source_ = &Pick();
      if (!source_->valid) return;
      bytes = source_->bytes.substr(0, size);
      queue_.Copy(slot.buffer.At(at), source_->buffer, bytes.size());
    }
    slot.bytes.replace(at, bytes.size(), bytes);
  }

  // Doubles its words. A change of xclbin saves the card's buffers to the host.
  void Launch(Slot& slot) {
    const uint64_t count = slot.bytes.size() / 4;
    client_.OpenDevice(slot.card).CreateQueue().Run(
        "krnl_arrayAdd", {slot.buffer, slot.buffer, slot.buffer, count},
        {random_.OneIn(20) ? "rare" : "usual", {}});
    auto* words = reinterpret_cast<uint32_t*>(slot.bytes.data());
    for (uint64_t i = 0; i < count; ++i) words[i] *= 2;
  }

  // A command may fail only for a fault of a card that it uses.
  void Judge(const Error& error, Slot& slot, int faults_over) {
    const bool lost = error.code() == ErrorCode::kDataLost;
    ASSERT_THAT(error.code(),
                testing::AnyOf(ErrorCode::kDataLost, ErrorCode::kInternal,
                               ErrorCode::kFailedPrecondition))
        << error.what();
    EXPECT_TRUE(
        tally_.begun[slot.card] > (lost ? slot.faults_before : faults_over) ||
        (source_ && tally_.begun[source_->card] > source_->faults_before))
        << error.what();
    tally_.losses_told += lost;
    // A command that was refused has changed nothing.
    if (error.code() != ErrorCode::kFailedPrecondition) slot.valid = false;
  }

  Random random_;
  Tally& tally_;
  const Client client_;
  Queue queue_ = client_.OpenDevice().CreateQueue();
  std::vector<Slot> slots_ = TwoForEachCard();
  // Of the copy in progress, if any.
  const Slot* source_ = nullptr;
};

// Returns the error of a launch of `poke`, if any.
std::optional<ErrorCode> Poke(Queue& queue, uint64_t address) {
  try {
    queue.Run("poke", {address}, {"usual", {}});
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

void BreakCard(ModelCards& cards, int card, int faults, uint64_t seed,
               Tally& tally) {
  Random random(seed);
  Queue queue = Client().OpenDevice(card).CreateQueue();
  for (int i = 0; i < faults && !testing::Test::HasFailure(); ++i) {
    std::this_thread::sleep_for(
        std::chrono::milliseconds(random.Between(0, 400)));
    ++tally.begun[card];
    const uint64_t kind = (card + i) % 3;
    if (kind == 0) {
      cards.Reset(card, random.OneIn(2) ? ModelCards::Node::kAnother
                                        : ModelCards::Node::kSame);
    } else if (kind == 1) {
      ASSERT_EQ(Poke(queue, uint64_t{1} << 60), ErrorCode::kDataLost);
    } else {
      pid_t user = 0;
      ASSERT_TRUE(Eventually([&] { return (user = cards.UserOf(card)) > 0; }));
      kill(user, random.OneIn(2) ? SIGKILL : SIGABRT);
      ASSERT_TRUE(Eventually([&] { return cards.UserOf(card) != user; }));
    }
    ASSERT_TRUE(Eventually([&] { return !Poke(queue, 0); }))
        << "card " << card << " has not come back";
    ++tally.over[card];
  }
}

TEST(XrtResets, NoByteIsWrongNoLossIsSilentAndNoSessionEnds) {
  const int faults = Setting("RESETS", 24);
  const int seed = Setting("RESETS_SEED", 1);
  Rig rig(Backend::kXrt, kCards);
  rig.Add("usual", XclbinOf({"krnl_arrayAdd", "poke"}));
  rig.Add("rare", XclbinOf({"krnl_arrayAdd"}, 1));
  Daemon daemon(rig.Flags());
  Tally tally;
  {
    std::vector<std::unique_ptr<CheckedClient>> clients(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients[i] = std::make_unique<CheckedClient>(1000 * seed + i, tally);
    }
    std::vector<std::jthread> users(kClients);
    for (int i = 0; i < kClients; ++i) {
      users[i] = std::jthread([&, i](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          clients[i]->Step();
          std::this_thread::sleep_for(std::chrono::milliseconds(2));
        }
        clients[i]->CompareAll();
      });
    }
    std::vector<std::jthread> breakers(kCards);
    for (int card = 0; card < kCards; ++card) {
      breakers[card] =
          std::jthread(BreakCard, std::ref(*rig.cards()), card, faults / kCards,
                       1000 * seed + kClients + card, std::ref(tally));
    }
  }
  for (const std::atomic<int>& over : tally.over) {
    EXPECT_EQ(over, faults / kCards);
  }
  EXPECT_GT(tally.losses_told, 0);
  EXPECT_TRUE(Eventually([&] { return daemon.Used() == 0; }));
  std::cout << faults << " faults, " << tally.commands << " commands, "
            << tally.losses_told << " losses told, " << tally.survivals
            << " right reads of buffers that had outlived a fault\n";
}

}  // namespace
}  // namespace polaris
