#include "cli/bench/suite.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "subprocess/child.h"

namespace polaris::bench {
namespace {

using Measure = Row::Measure;

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok())
    throw Error(ErrorCode::kRuntime, std::string(status.message()));
}

}  // namespace

Suite::Suite(const Plan& plan, const Device& device, Baselines& baselines,
             Subject* peer, Report report)
    : plan_(plan),
      device_(device),
      baselines_(baselines),
      ours_(OurSubject(device, plan.bulk_size)),
      peer_(peer),
      report_(std::move(report)),
      host_(plan.bulk_size, std::byte{1}) {}

void Suite::OnLoopback(const ClientOptions& local, const ClientOptions& other) {
  BulkCopies();
  SharedCopies(Client(local).OpenDevice());
  BlockingCalls();
  QueuedCalls();
  CopiesOfRows();
  CallsDuringBulk();
  CallsInACrowd(other);
}

void Suite::Compare(Row row, int calls, const Work& ours, const Work& baseline,
                    const Work& peer) const {
  const auto times = Medians(plan_.repeats, calls, {ours, baseline, peer});
  row.ours = times[0];
  if (baseline) row.baseline = times[1];
  if (peer) row.peer = times[2];
  report_(row);
}

void Suite::CompareAll(Row row, int calls, const WorkOn& work,
                       const Work& baseline) {
  Compare(
      std::move(row), calls, [&] { work(*ours_); }, baseline,
      peer_ ? Work([&] { work(*peer_); }) : nullptr);
}

Work Suite::Echo(size_t bytes) {
  return [this, bytes] { ThrowIfFailed(baselines_.Echo(Host(bytes))); };
}

void Suite::BulkCopies() {
  const auto row = [&](const char* way) {
    return Row{FormatByteSize(host_.size()) + way, baselines_.wire_name(),
               Measure::kSpeed, host_.size()};
  };
  CompareAll(
      row(" to the device"), 1, [&](Subject& it) { it.Write(host_, true); },
      [&] { ThrowIfFailed(baselines_.TcpSend(host_)); });
  CompareAll(
      row(" to the host"), 1, [&](Subject& it) { it.Read(host_); },
      [&] { ThrowIfFailed(baselines_.TcpReceive(host_)); });
}

void Suite::SharedCopies(const Device& local) {
  const size_t size = host_.size();
  const HostBuffer shared = local.MallocHost(size);
  const std::span bytes(static_cast<std::byte*>(shared.data()), size);
  const auto subject = OurSubject(local, size);
  // One direction of memcpy can take twice as long as the other.
  const auto compare = [&](const char* way, const Work& ours) {
    const auto times =
        Medians(plan_.repeats, 1,
                {ours, [&] { std::memcpy(host_.data(), bytes.data(), size); },
                 [&] { std::memcpy(bytes.data(), host_.data(), size); }});
    Row row{FormatByteSize(size) + way, "memcpy", Measure::kSpeed, size};
    row.ours = times[0];
    row.baseline = std::min(times[1], times[2]);
    report_(row);
  };
  compare(" shared, to the device", [&] { subject->Write(bytes, true); });
  compare(" shared, to the host", [&] { subject->Read(bytes); });
}

void Suite::BlockingCalls() {
  CompareAll(
      {"4 KiB to the device", "bare gRPC"}, plan_.small_calls,
      [&](Subject& it) { it.Write(Host(kSmallCopy), true); }, Echo(kSmallCopy));
  CompareAll(
      {"4 KiB to the host", "bare gRPC"}, plan_.small_calls,
      [&](Subject& it) { it.Read(Host(kSmallCopy)); }, Echo(kSmallCopy));
  CompareAll(
      {"Launch on 256 integers", "bare gRPC"}, plan_.small_calls,
      [](Subject& it) { it.Launch(true); }, Echo(kLaunchPayload));
}

void Suite::LaunchBesideABusyCore() {
  const absl::StatusOr<Child> spinner = Child::Fork([]() -> int {
    while (true) std::ignore = std::chrono::steady_clock::now();
  });
  ThrowIfFailed(spinner.status());
  Compare(
      {"Launch beside a busy core", "bare gRPC"}, plan_.small_calls,
      [&] { ours_->Launch(true); }, Echo(kLaunchPayload));
}

void Suite::PackedLaunch(const Device& other, const std::string& xclbin) {
  const KernelOptions packed{other.AddXclbin(xclbin.data(), xclbin.size()).name,
                             {}};
  const Buffer buffer = other.Malloc(kSmallCopy);
  const std::vector<Argument> arguments = {buffer, buffer, buffer, kIntegers};
  Queue queue = other.CreateQueue();
  Compare(
      {"Launch of a packed kernel", "built-in"}, plan_.small_calls,
      [&] { queue.Run("krnl_arrayAdd", arguments, packed); },
      [&] { ours_->Launch(true); });
}

void Suite::QueuedCalls() {
  CompareAll(
      {"Write, launch and read, queued", "empty gRPC"}, plan_.small_calls,
      [&](Subject& it) {
        it.Write(Host(kSmallCopy), false);
        it.Launch(false);
        it.Read(Host(2 * kSmallCopy).last(kSmallCopy));
      },
      Echo(0));
  CompareAll(
      {absl::StrCat(plan_.queued_launches, " queued launches"), ""}, 1,
      [&](Subject& it) {
        for (int i = 0; i < plan_.queued_launches; ++i) it.Launch(false);
        it.Finish();
      },
      nullptr);
}

void Suite::CopiesOfRows() {
  const uint64_t size = host_.size() / 16;
  const size_t rows = size / Subject::kRowBytes;
  const auto row = [&](const char* way) {
    return Row{absl::StrCat(rows, " rows", way), "flat", Measure::kSpeed, size};
  };
  CompareAll(
      row(" to the device"), 1,
      [&](Subject& it) { it.WriteRows(host_.data(), rows); },
      [&] { ours_->Write(Host(size), true); });
  CompareAll(
      row(" to the host"), 1,
      [&](Subject& it) { it.ReadRows(host_.data(), rows); },
      [&] { ours_->Read(Host(size)); });
}

void Suite::QueuedCopies() {
  CompareAll(
      {absl::StrCat(plan_.small_calls, " queued copies of 1 KiB"),
       "empty gRPC"},
      1,
      [&](Subject& it) {
        for (int i = 0; i < plan_.small_calls; ++i) it.Write(Host(kKiB), false);
        it.Finish();
      },
      Echo(0));
}

void Suite::CallsDuringBulk() {
  const auto caller = OurSubject(device_, kSmallCopy);
  // With pauses, so that calls meet every phase of the copy, and the quick ones
  // between its chunks do not outnumber the slow ones.
  const auto sample = [&](std::vector<double>& times) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    times.push_back(Time(1, [&] { caller->Launch(true); }));
  };
  for (const bool upload : {true, false}) {
    std::vector<double> idle;
    std::vector<double> busy;
    for (int turn = 0; turn < plan_.repeats; ++turn) {
      auto copy = std::async(std::launch::async, [&] {
        upload ? ours_->Write(host_, true) : ours_->Read(host_);
      });
      do {
        sample(busy);
      } while (copy.wait_for(std::chrono::seconds(0)) !=
               std::future_status::ready);
      copy.get();
      while (idle.size() < busy.size()) sample(idle);
    }
    Row row{absl::StrCat("p99 of a call during ",
                         upload ? "an upload" : "a download"),
            "idle", Measure::kExtra};
    row.ours = Quantile(busy, 0.99);
    row.baseline = Quantile(idle, 0.99);
    report_(row);
  }
}

void Suite::CallsInACrowd(const ClientOptions& other) {
  const Device crowded = Client(other).OpenDevice();
  const auto subject = OurSubject(crowded, kSmallCopy);
  const auto compare = [&](int count, const char* what) {
    Compare(
        {absl::StrCat("Launch with ", count, what), "with one"},
        plan_.small_calls, [&] { subject->Launch(true); },
        [&] { ours_->Launch(true); });
  };
  std::vector<Buffer> buffers(plan_.live_buffers - 1);
  for (Buffer& each : buffers) each = crowded.Malloc(64);
  compare(plan_.live_buffers, " buffers");
  crowded.CreateQueue().Free(std::move(buffers));

  // Each keeps a session open.
  buffers = std::vector<Buffer>(plan_.idle_sessions);
  for (Buffer& each : buffers) each = Client(other).OpenDevice().Malloc(64);
  compare(plan_.idle_sessions, " idle sessions");
}

}  // namespace polaris::bench
