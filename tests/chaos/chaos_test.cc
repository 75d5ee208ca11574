// Model-checked clients work through a proxy that cuts, stalls and delays their
// connections, while other clients are killed. Half use plaintext, and half
// mutual TLS. docs/how-it-is-tested.md gives the command for a long run.
#include <fcntl.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <list>

#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "base/text.h"
#include "tests/access/certificates.h"
#include "tests/chaos/proxy.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// Survivors must outlast any run of stalls; victims should soon be forgotten.
constexpr int kLongLease = 60;
constexpr int kShortLease = 2;
// What the allocator and gRPC may keep for reuse. A sanitizer keeps far more.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr uint64_t kMemorySlack = 4 * kGiB;
#else
constexpr uint64_t kMemorySlack = 16 * kMiB;
#endif

std::string Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

Plan RandomPlan(Random& random) {
  Plan plan;
  plan.direction = random.OneIn(2) ? Plan::kToDaemon : Plan::kToClient;
  // Some strike while a connection or a session is being opened.
  plan.at = random.Between(
      0, random.OneIn(8) ? 2048 : 16 * kKiB << random.Between(0, 9));
  const uint64_t choice = random.Between(0, 99);
  if (choice < 70) {
    plan.mishap = Plan::kCut;
  } else if (choice < 90) {
    plan = {Plan::kLate, Plan::kToDaemon, plan.at,
            milliseconds(random.Skewed(500))};
  } else if (choice < 95) {
    plan.mishap = Plan::kDelay;
    plan.pause = milliseconds(random.Skewed(6000));
  } else {
    plan.mishap = Plan::kStall;
  }
  plan.in_burst = random.Between(8, random.OneIn(4) ? 120 : 40);
  return plan;
}

struct Usage {
  static Usage Of(pid_t pid) {
    using Folder = std::filesystem::directory_iterator;
    const std::string folder = "/proc/" + std::to_string(pid);
    Usage usage;
    for (const auto& task : Folder(folder + "/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      const bool pooled = name.ends_with("-executo") ||
                          name == "grpc_global_tim" || name == "event_engine";
      ++(pooled ? usage.pooled_threads : usage.threads);
    }
    usage.descriptors = std::distance(Folder(folder + "/fd"), {});
    std::ifstream status(folder + "/status");
    // Not RssFile, which grows with the code that has run.
    for (std::string word; status >> word;) {
      if (word == "RssAnon:") status >> usage.heap;
      if (word == "RssShmem:") status >> usage.banks;
    }
    usage.heap *= kKiB;
    usage.banks *= kKiB;
    return usage;
  }

  std::string ToString() const {
    return absl::StrFormat(
        "%d threads and %d in gRPC's pools, %d descriptors, %s of private "
        "memory, %s in banks",
        threads, pooled_threads, descriptors, FormatByteSize(heap),
        FormatByteSize(banks));
  }

  int64_t threads = 0;
  // gRPC adds these under load, and never ends them.
  int64_t pooled_threads = 0;
  int64_t descriptors = 0;
  uint64_t heap = 0;
  // What the emulated device holds of the host's memory.
  uint64_t banks = 0;
};

// A daemon, and the proxy in front of it.
class Arena {
 public:
  Arena(bool tls, uint64_t seed)
      : name_(tls ? "TLS" : "plaintext"), random_(seed) {
    std::vector<std::string> flags = {"--session_grace=2s"};
    if (tls) {
      const CertificateAuthority authority;
      const KeyPair pair = authority.IssueForLoopback();
      options_.tls_ca = WriteTestFile("ca", authority.certificate());
      options_.tls_cert = WriteTestFile("cert", pair.certificate);
      options_.tls_key = WriteTestFile("key", pair.key);
      flags.insert(flags.end(), {"--tls_cert=" + options_.tls_cert,
                                 "--tls_key=" + options_.tls_key,
                                 "--tls_client_ca=" + options_.tls_ca});
    }
    // The daemon logs each handshake that is cut short.
    flags.emplace_back("--log_level=error");
    // The observer must outlast a busy machine.
    options_.lease = std::chrono::seconds(kLongLease);
    options_.server = daemon_.emplace(flags).address();
    proxy_.emplace(options_.server,
                   [this](int) { return RandomPlan(random_); });
    // Threads that start on first use belong to the baseline.
    const Device device = observer_.emplace(options_).OpenDevice();
    Queue queue = device.CreateQueue();
    Buffer buffer = device.Malloc(kMiB);
    queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, kMiB / 4});
    ReadAll(queue, buffer);
    buffer = {};
    baseline_ = Usage::Of(daemon_->process().pid());
  }

  Proxy& proxy() { return *proxy_; }

  Child Start(uint64_t seed, int lease, int pause,
              const std::string& report) const {
    // This process has threads, so the child must do little but exec.
    const std::vector<std::string> arguments = {
        "env",
        "POLARIS_SERVER=" + proxy_->address(),
        "POLARIS_TLS_CA=" + options_.tls_ca,
        "POLARIS_TLS_CERT=" + options_.tls_cert,
        "POLARIS_TLS_KEY=" + options_.tls_key,
        "tests/chaos/model_client",
        std::to_string(seed),
        std::to_string(lease),
        std::to_string(pause),
        report};
    return Child::Fork([&] {
             // A stall may well outlast a victim's lease.
             if (lease == kShortLease) dup2(open("/dev/null", O_WRONLY), 2);
             return Child::Exec(arguments);
           })
        .value();
  }

  uint64_t DeviceMemory() const {
    const DeviceInfo device = observer_->ListDevices().at(0);
    uint64_t used = device.saved_bytes;
    for (const BankInfo& bank : device.banks) used += bank.used;
    return used;
  }

  void ExpectBaseline() {
    Usage now;
    EXPECT_TRUE(Eventually([&] {
      now = Usage::Of(daemon_->process().pid());
      return now.threads <= baseline_.threads &&
             now.pooled_threads <= baseline_.pooled_threads +
                                       2 * std::thread::hardware_concurrency() +
                                       12 &&
             now.descriptors <= baseline_.descriptors &&
             now.banks <= baseline_.banks &&
             now.heap <= baseline_.heap + kMemorySlack;
    }));
    absl::PrintF(
        "%s: %d connections, %d cuts, %d more with late bytes, %d stalls, %d "
        "delays\n"
        "  daemon before: %s\n  daemon after:  %s\n",
        name_, proxy_->connections(), proxy_->struck(Plan::kCut),
        proxy_->struck(Plan::kLate), proxy_->struck(Plan::kStall),
        proxy_->struck(Plan::kDelay), baseline_.ToString(), now.ToString());
  }

 private:
  const char* name_;
  Random random_;
  ClientOptions options_;
  std::optional<Daemon> daemon_;
  std::optional<Proxy> proxy_;
  std::optional<Client> observer_;
  Usage baseline_;
};

struct Survivor {
  std::string report;
  Child process;
};

TEST(Chaos, NoByteIsWrongNothingRunsTwiceAndNothingLeaks) {
  const auto duration = absl::ToChronoMilliseconds(
      ParseDuration(Setting("CHAOS_DURATION", "8s")).value());
  const int clients = std::stoi(Setting("CHAOS_CLIENTS", "8"));
  const int least_cuts = std::stoi(Setting("CHAOS_CUTS", "100"));
  const uint64_t seed = std::stoull(Setting("CHAOS_SEED", "1"));
  // So that many clients, with their reconnections, still fit in one core.
  const int pause = 500 * clients * clients;

  Arena arenas[] = {{/*tls=*/false, seed}, {/*tls=*/true, seed + 1}};
  uint64_t next_seed = seed << 32;
  std::list<Survivor> survivors;
  for (int i = 0; i < clients; ++i) {
    const std::string report = WriteTestFile(absl::StrCat("report", i), "");
    survivors.push_back(
        {report, arenas[i % 2].Start(++next_seed, kLongLease, pause, report)});
  }
  const auto all_live = [&] {
    return std::none_of(survivors.begin(), survivors.end(), [](Survivor& each) {
      return each.process.Wait(/*block=*/false).has_value();
    });
  };
  const auto cuts = [&] {
    return arenas[0].proxy().struck(Plan::kCut) +
           arenas[1].proxy().struck(Plan::kCut);
  };

  // A slow machine takes longer to reach the number of cuts.
  Random random(seed);
  int killed = 0;
  const Clock::time_point start = Clock::now();
  for (Clock::duration passed{};
       all_live() &&
       (passed < duration || (cuts() < least_cuts && passed < 10 * duration));
       passed = Clock::now() - start) {
    const Child victim =
        arenas[++killed % 2].Start(++next_seed, kShortLease, 8000, "/dev/null");
    std::this_thread::sleep_for(milliseconds(random.Between(0, 1200)));
    victim.Signal(SIGKILL);
  }
  EXPECT_GE(cuts(), least_cuts);
  const auto seconds = (Clock::now() - start) / std::chrono::seconds(1);

  for (Arena& arena : arenas) {
    arena.proxy().Calm();
    // That saves sitting out the stalls that have begun.
    arena.proxy().CutAll();
  }
  for (Survivor& each : survivors) each.process.Signal(SIGTERM);
  uint64_t totals[3] = {};
  for (Survivor& each : survivors) {
    uint64_t counts[3] = {};
    EXPECT_TRUE(Eventually([&] {
      return (std::ifstream(each.report) >> counts[0] >> counts[1] >>
              counts[2]) ||
             each.process.Wait(/*block=*/false);
    }));
    for (int i = 0; i < 3; ++i) totals[i] += counts[i];
  }
  // The survivors' sessions are still open, and have freed all that they know
  // of.
  for (Arena& arena : arenas) {
    EXPECT_TRUE(Eventually([&] { return arena.DeviceMemory() == 0; }))
        << arena.DeviceMemory() << " bytes of device memory are still in use";
  }
  for (Survivor& each : survivors) each.process.Signal(SIGTERM);
  for (Survivor& each : survivors) EXPECT_EQ(each.process.Wait(), 0);

  absl::PrintF(
      "%d s, %d clients, %d others killed, %d cuts: %d steps, %d launches, %s "
      "checked\n",
      seconds, clients, killed, cuts(), totals[0], totals[1],
      FormatByteSize(totals[2]));
  EXPECT_GT(totals[1], 0);
  for (Arena& arena : arenas) arena.ExpectBaseline();
}

TEST(Load, AnIdleDaemonGivesBackTheMemoryOfItsBusiestMoment) {
  if (kMemorySlack > kGiB) GTEST_SKIP() << "a sanitizer has its own allocator";
  Daemon daemon;
  const auto heap = [&] { return Usage::Of(daemon.process().pid()).heap; };
  const uint64_t before = heap();
  const auto copy_both_ways = [] {
    const Device device = Client().OpenDevice();
    Queue queue = device.CreateQueue();
    std::string host(8 * kMiB, 'x');
    const Buffer buffer = device.Malloc(host.size());
    for (int round = 0; round < 10; ++round) {
      queue.Write(buffer, host.data(), host.size());
      queue.Read(host.data(), buffer, host.size());
      for (int i = 0; i < 8; ++i)
        queue.WriteAsync(buffer, host.data(), 300 * kKiB);
      queue.Finish();
    }
  };
  std::vector<std::future<void>> clients(32);
  for (std::future<void>& client : clients)
    client = std::async(std::launch::async, copy_both_ways);
  for (std::future<void>& client : clients) client.get();
  EXPECT_TRUE(Eventually([&] { return heap() <= before + kMemorySlack; }))
      << "it keeps " << FormatByteSize(heap());
}

}  // namespace
}  // namespace polaris
