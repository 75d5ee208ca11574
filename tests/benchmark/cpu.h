// Rows of CPU time.
#ifndef TESTS_BENCHMARK_CPU_H_
#define TESTS_BENCHMARK_CPU_H_

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>

#include "absl/strings/str_cat.h"
#include "cli/bench/subject.h"
#include "tests/benchmark/report.h"

namespace polaris::bench {

inline double CpuSeconds(pid_t process) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(process, &clock) != 0 ||
      clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("cannot read a process's CPU time");
  }
  return static_cast<double>(time.tv_sec) +
         static_cast<double>(time.tv_nsec) / 1e9;
}

// By thread.
inline std::map<std::string, double> CpuSecondsOfThreads(pid_t process) {
  std::map<std::string, double> seconds;
  for (const auto& thread : std::filesystem::directory_iterator(
           absl::StrCat("/proc/", process, "/task"))) {
    double nanoseconds = 0;
    std::ifstream(thread.path() / "schedstat") >> nanoseconds;
    seconds[thread.path().filename()] = nanoseconds / 1e9;
  }
  return seconds;
}

// Reports what `work` costs each end, divided by `amount`.
inline void ReportCpu(const std::string& name, double amount, const Work& work,
                      pid_t daemon, const Report& report) {
  work();
  const double daemon_before = CpuSeconds(daemon);
  const double client_before = CpuSeconds(getpid());
  work();
  report({.work = "CPU for " + name,
          .baseline_name = "client",
          .measure = Row::Measure::kTime,
          .ours = (CpuSeconds(daemon) - daemon_before) / amount,
          .baseline = (CpuSeconds(getpid()) - client_before) / amount});
}

inline void ReportCpuOfCopies(const Plan& plan, const Device& device,
                              pid_t daemon, const Report& report) {
  std::vector<std::byte> host(plan.bulk_size, std::byte{1});
  const auto subject = OurSubject(device, host.size());
  const double gibibytes =
      static_cast<double>(plan.repeats * host.size()) / kGiB;
  ReportCpu("1 GiB to the device", gibibytes,
            Repeated(plan.repeats, [&] { subject->Write(host, true); }), daemon,
            report);
  ReportCpu("1 GiB to the host", gibibytes,
            Repeated(plan.repeats, [&] { subject->Read(host); }), daemon,
            report);
}

inline void ReportCpuOfLaunches(const Plan& plan, const Device& device,
                                pid_t daemon, const Report& report) {
  const auto subject = OurSubject(device, kSmallCopy);
  const int count = plan.queued_launches;
  ReportCpu("a blocking launch", count,
            Repeated(count, [&] { subject->Launch(true); }), daemon, report);
  const Work queued = [&] {
    Repeated(count, [&] { subject->Launch(false); })();
    subject->Finish();
  };
  ReportCpu("a queued launch", count, queued, daemon, report);
}

// Four clients, each with connections of its own, copy both ways at once.
inline void ReportBusiestThread(const Plan& plan,
                                const std::function<Device()>& open,
                                pid_t daemon, const Report& report) {
  constexpr int kClients = 4;
  const double all_before = CpuSeconds(daemon);
  const auto before = CpuSecondsOfThreads(daemon);
  std::vector<std::future<void>> clients;
  clients.reserve(kClients);
  for (int i = 0; i < kClients; ++i) {
    clients.push_back(std::async(std::launch::async, [&, device = open()] {
      std::vector<std::byte> host(plan.bulk_size / kClients, std::byte{1});
      const auto subject = OurSubject(device, host.size());
      for (int turn = 0; turn < plan.repeats; ++turn) {
        subject->Write(host, true);
        subject->Read(host);
      }
    }));
  }
  for (std::future<void>& client : clients) client.get();
  Row row{"Busiest thread, with four clients", "all threads"};
  row.baseline = CpuSeconds(daemon) - all_before;
  // Threads that have ended meanwhile count as one.
  double of_ended = row.baseline;
  for (auto [thread, seconds] : CpuSecondsOfThreads(daemon)) {
    if (before.contains(thread)) seconds -= before.at(thread);
    row.ours = std::max(row.ours, seconds);
    of_ended -= seconds;
  }
  row.ours = std::max(row.ours, of_ended);
  report(row);
}

}  // namespace polaris::bench

#endif  // TESTS_BENCHMARK_CPU_H_
