// A scheduler on a simulated clock, with no threads. Its device only takes
// time.
#ifndef SERVER_SCHEDULER_SIMULATION_H_
#define SERVER_SCHEDULER_SIMULATION_H_

#include <cstring>
#include <deque>
#include <map>

#include "server/scheduler/scheduler.h"
#include "tests/support/testing.h"

namespace polaris::server {

using std::chrono::milliseconds;

// The time, and what is due.
struct World {
  void After(Span delay, absl::AnyInvocable<void()> event) {
    events.emplace(now + delay, std::move(event));
  }

  void Pass(Span time) {
    const Instant end = now + time;
    while (!events.empty() && events.begin()->first <= end) {
      auto event = events.extract(events.begin());
      now = std::max(now, event.key());
      event.mapped()();
    }
    now = std::max(now, end);
  }

  Instant now;
  std::multimap<Instant, absl::AnyInvocable<void()>> events;
  // Whether the device can end a launch, and whose it was told to forget.
  bool interruptible = false;
  std::vector<uint64_t> forgotten;
  // The units whose runs it was told to shorten.
  std::vector<size_t> shortened;
  // Whether reads of the device's memory fail.
  bool unreadable = false;
  // Called as each launch starts, with the sessions of those that then run, by
  // unit.
  std::function<void(const std::map<size_t, SessionId>&)> on_start;
  // When each load began, and the platform of its xclbin.
  std::vector<std::pair<Instant, std::string>> loads;
};

inline constexpr milliseconds kLoadTime{1000};
inline constexpr milliseconds kTimePerMiB{100};

class TimedAllocation final : public Allocation {
 public:
  explicit TimedAllocation(World& world) : world_(world) {}

  absl::Status Write(const Rect& to, ByteReader& bytes) override {
    bytes.Consume(to.size(), [](ByteSpan) {});
    return Move(to);
  }
  absl::StatusOr<SharedBytes> Read(const Rect& from) override {
    if (world_.unreadable) return absl::InternalError("the DMA failed");
    Move(from).IgnoreError();
    return MakeSharedBytes(from.size(), [&](std::byte* bytes) {
      std::memset(bytes, 0, from.size());
    });
  }
  absl::Status Fill(uint64_t, uint64_t, uint8_t) override { return {}; }
  absl::Status Copy(const Rect& to, Allocation&, const Rect&) override {
    return Move(to);
  }
  absl::Status Wipe() override { return {}; }

 private:
  absl::Status Move(const Rect& rect) {
    world_.now += kTimePerMiB * (rect.size() / kMiB);
    return {};
  }

  World& world_;
};

// A launch takes as long as its second argument says.
class TimedDevice final : public Device {
 public:
  explicit TimedDevice(World& world) : world_(world) {}

  const std::string& platform() const override { return platform_; }
  bool may_block() const override { return false; }
  absl::Status Accepts(const xclbin::Metadata&) const override { return {}; }
  absl::Status Check() override { return {}; }

  absl::Status Load(std::shared_ptr<const xclbin::Image> xclbin) override {
    EXPECT_TRUE(running_.empty());
    world_.loads.emplace_back(world_.now, xclbin->metadata.platform);
    world_.now += kLoadTime;
    return {};
  }
  absl::StatusOr<std::shared_ptr<Allocation>> Allocate(uint32_t,
                                                       uint64_t) override {
    return std::make_shared<TimedAllocation>(world_);
  }
  void Start(Launch launch, Done done) override {
    running_[launch.unit] = std::make_shared<Done>(std::move(done));
    sessions_[launch.unit] = launch.session;
    if (world_.on_start) world_.on_start(sessions_);
    EndAfter(Span(std::stoll(launch.arguments[1].value)), launch.unit, {});
  }
  bool Interrupt(size_t /*kernel*/, size_t unit) override {
    if (world_.interruptible) EndAfter(kLoadTime, unit, absl::AbortedError(""));
    return world_.interruptible;
  }
  void ShortenRun(size_t /*kernel*/, size_t unit) override {
    world_.shortened.push_back(unit);
  }
  void Forget(uint64_t session) override {
    world_.forgotten.push_back(session);
  }

 private:
  void EndAfter(Span time, size_t unit, const absl::Status& status) {
    world_.After(time, [=, this, ending = std::weak_ptr(running_.at(unit))] {
      if (const auto done = ending.lock()) {
        running_.erase(unit);
        sessions_.erase(unit);
        (*done)(status);
      }
    });
  }

  World& world_;
  const std::string platform_;
  std::map<size_t, std::shared_ptr<Done>> running_;
  std::map<size_t, SessionId> sessions_;
};

inline double Ratio(Span a, Span b) {
  return static_cast<double>(a.count()) / static_cast<double>(b.count());
}

class Simulation : public testing::Test {
 protected:
  static constexpr std::chrono::minutes kTimeLimit{10};
  static constexpr uint64_t kBank = 16 * kMiB;

  // One session, and what it has had.
  struct User {
    LaunchOwner owner;
    std::shared_ptr<const ApprovedXclbin> xclbin;
    Span time = milliseconds(10);
    std::shared_ptr<Buffer> buffer = nullptr;
    UnitList units = {};
    // No size rule bounds its launches.
    bool unchecked = false;
    // If so, its launches may be stopped before the time limit.
    bool paused = false;
    // It launches no more.
    bool closed = false;

    Span served{0};
    Span longest_wait{0};
    std::map<std::string, int> by_unit = {};
    std::vector<absl::Status> failures = {};
    int launches = 0;
  };

  Simulation() { SetLogLevel(LogLevel::kError); }
  ~Simulation() override {
    for (User& user : users_) Close(user);
    world_.Pass(10 * kTimeLimit);
  }

  // With kernel work(buffer, time), whose unit i reaches bank i alone.
  static std::shared_ptr<const ApprovedXclbin> Xclbin(const std::string& name,
                                                      uint32_t units = 1,
                                                      bool stateful = false) {
    xclbin::Kernel kernel{
        "work", {{"x", xclbin::Parameter::Kind::kBuffer, 0, ""}, {}}, {}};
    xclbin::Metadata metadata{name, {}, {}};
    for (uint32_t i = 0; i < units; ++i) {
      metadata.banks.push_back({absl::StrCat("DDR[", i, "]"), kBank});
      kernel.units.push_back({absl::StrCat("work_", i + 1), {{i}, {}}});
    }
    metadata.kernels = {kernel};
    return ApprovedXclbin::Create(
               name,
               std::make_shared<xclbin::Image>(xclbin::Image{metadata, ""}),
               stateful ? "version: 1 stateful: true" : "version: 1")
        .value();
  }

  // The same, but all its units reach the first bank.
  static std::shared_ptr<const ApprovedXclbin> OnOneBank(
      const ApprovedXclbin& xclbin) {
    auto image = std::make_shared<xclbin::Image>(*xclbin.image);
    for (auto& unit : image->metadata.kernels[0].units) unit.banks[0] = {0};
    return ApprovedXclbin::Create("x", image, {}).value();
  }

  User& NewUser(int tenant, uint32_t weight,
                std::shared_ptr<const ApprovedXclbin> xclbin) {
    return users_.emplace_back(
        User{{static_cast<TenantId>(tenant), weight, users_.size() + 1},
             std::move(xclbin)});
  }

  void GiveBuffer(User& user, uint64_t size) {
    user.buffer = std::make_shared<Heap>(memory_, user.owner.tenant, unlimited_)
                      ->Allocate(size)
                      .value();
    ASSERT_THAT(Region::Within(user.buffer, Rect::Flat(0, 1))->Fill(1), IsOk());
  }

  // With `pause`, it launches again that long after each result.
  void Submit(User& user, std::optional<Span> pause = std::nullopt) {
    if (user.closed) return;
    CheckedLaunch launch{{{user.xclbin, 0}, user.units}, {{{}, {}}, kMiB}};
    if (user.unchecked) launch.bytes_touched.reset();
    for (size_t i = 0;
         user.units.empty() && i < launch.entry.kernel().units.size(); ++i) {
      launch.units.push_back(i);
    }
    if (user.buffer) {
      launch.arguments[0].buffer = Region::Within(user.buffer, {}).value();
    }
    launch.arguments[1].value = std::to_string(user.time.count());
    scheduler_.Run(
        {user.owner, std::move(launch),
         [this, &user, pause, sent = world_.now](
             const absl::StatusOr<LaunchResult>& ran, const auto& /*buffers*/,
             Span busy) {
           if (absl::IsDeadlineExceeded(ran.status())) {
             EXPECT_GE(busy, user.paused ? Span::zero() : kTimeLimit);
           } else {
             EXPECT_EQ(busy, ran.ok() ? ran->took : Span::zero());
           }
           if (!ran.ok()) return user.failures.push_back(ran.status());
           EXPECT_EQ(ran->waited + ran->took, world_.now - sent);
           ++user.launches;
           ++user.by_unit[ran->unit];
           user.served += user.time;
           user.longest_wait =
               std::max(user.longest_wait, world_.now - sent - user.time);
           if (pause)
             world_.After(*pause, [=, this, &user] { Submit(user, pause); });
         }});
  }

  // It always has so many launches sent.
  void KeepBusy(User& user, int depth, Span pause = Span::zero()) {
    for (int i = 0; i < depth; ++i) Submit(user, pause);
  }
  void Close(User& user) {
    user.closed = true;
    scheduler_.Withdraw(user.owner.session, absl::CancelledError());
  }

  World world_;
  const std::shared_ptr<Budget> unlimited_ =
      std::make_shared<Budget>("", UINT64_MAX);
  DeviceMemory memory_{"card", unlimited_, [] {}};
  Programmer programmer_{
      [this] { return std::make_unique<TimedDevice>(world_); },
      memory_,
      {},
      nullptr};
  Scheduler scheduler_{{kTimeLimit, /*check_interval=*/kTimeLimit},
                       Open(),
                       memory_,
                       programmer_};

 private:
  Scheduler::Environment Open() {
    programmer_.Reopen();
    return {[this] { return world_.now; },
            [this](absl::AnyInvocable<void()> task) {
              world_.After(Span::zero(), std::move(task));
            },
            [this](Instant time) {
              if (time >= alarm_) return;
              alarm_ = time;
              world_.events.emplace(time, [this, time] {
                if (alarm_ != time) return;
                alarm_ = Instant::max();
                scheduler_.Tick();
              });
            }};
  }

  std::deque<User> users_;
  Instant alarm_ = Instant::max();
};

}  // namespace polaris::server

#endif  // SERVER_SCHEDULER_SIMULATION_H_
