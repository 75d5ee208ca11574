#include "server/metrics/collect.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/version.h"
#include "server/tenant/limits.h"
#include "server/tenant/meter.h"
#include "xclbin/names.h"

namespace polaris::server {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Gathers samples into families.
class Page {
 public:
  // A name that ends in _total is a counter's, and any other a gauge's.
  void Add(const char* name, const char* help, Labels labels, double value) {
    const bool counter = absl::EndsWith(name, "_total");
    prometheus::ClientMetric& sample =
        NewSample(name, help,
                  counter ? prometheus::MetricType::Counter
                          : prometheus::MetricType::Gauge,
                  std::move(labels));
    (counter ? sample.counter.value : sample.gauge.value) = value;
  }

  prometheus::ClientMetric& NewSample(const char* name, const char* help,
                                      prometheus::MetricType type,
                                      Labels labels) {
    prometheus::MetricFamily& family = families_[name];
    if (family.name.empty()) {
      family = {absl::StrCat("polaris_", name), help, type, {}};
    }
    // Some come from files, and one byte that is not UTF-8 fails a whole
    // scrape. Quotes and backslashes are escaped when the page is written.
    for (auto& label : labels) label.value = xclbin::Ascii(label.value);
    prometheus::ClientMetric& sample = family.metric.emplace_back();
    sample.label = std::move(labels);
    return sample;
  }

  std::vector<prometheus::MetricFamily> Finish() && {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    return all;
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

Labels With(Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

double Seconds(Span time) {
  return std::chrono::duration<double>(time).count();
}

void AddLatencies(const LatenciesByKind& latencies, Page& page) {
  for (size_t kind = 0; kind < latencies.size(); ++kind) {
    auto& histogram = page.NewSample("command_duration_seconds",
                                     "From a command's turn to its success.",
                                     prometheus::MetricType::Histogram,
                                     {{"command", kCommandNames[kind]}})
                          .histogram;
    const Latencies& times = latencies[kind];
    for (size_t i = 0; i < times.buckets.size(); ++i) {
      histogram.sample_count += times.buckets[i].value();
      histogram.bucket.push_back(
          {histogram.sample_count, i < Latencies::kBounds.size()
                                       ? Seconds(Span(Latencies::kBounds[i]))
                                       : INFINITY});
    }
    histogram.sample_sum = Seconds(Span(times.nanoseconds.value()));
  }
}

// All series are there from the start, or a rate would miss their first event.
void AddCommands(const TenantMeter& meter, const Labels& labels, Page& page) {
  std::array<uint64_t, TenantMeter::kCodes> by_code{};
  for (size_t kind = 0; kind < kCommandNames.size(); ++kind) {
    uint64_t ended = 0;
    for (size_t code = 0; code < by_code.size(); ++code) {
      const uint64_t count = meter.commands[kind][code].value();
      ended += count;
      by_code[code] += count;
    }
    page.Add("commands_total", "Commands that have ended, well or not.",
             With(labels, "command", kCommandNames[kind]), ended);
  }
  for (size_t code = 1; code < by_code.size(); ++code) {
    page.Add(
        "command_errors_total", "Commands that failed or were skipped.",
        With(labels, "code",
             absl::StatusCodeToString(static_cast<absl::StatusCode>(code))),
        by_code[code]);
  }
  for (size_t i = 0; i < kDirectionNames.size(); ++i) {
    page.Add("copied_bytes_total", "Bytes of the copies that succeeded.",
             With(labels, "direction", kDirectionNames[i]),
             meter.copied_bytes[i].value());
  }
}

void AddTenant(const Tenant& tenant, const Budgets& daemon, Page& page) {
  const Labels labels = {{"tenant", tenant.name()}};
  const auto add = [&](const char* name, const char* help, double value) {
    page.Add(name, help, labels, value);
  };
  const TenantMeter& meter = tenant.meter();
  const Budgets& budgets = tenant.budgets();
  AddCommands(meter, labels, page);
  const uint64_t sessions = budgets.sessions->used();
  const uint64_t room =
      limits::kSessions - std::min(daemon.sessions->used(), limits::kSessions);
  add("sessions", "Open sessions.", sessions);
  add("tenant_session_quota",
      "The most sessions to be open, given those of other tenants.",
      std::min(tenant.settings()->sessions, sessions + room));
  add("sessions_opened_total", "Sessions that were opened.",
      meter.sessions_opened.value());
  add("sessions_refused_total",
      "Sessions refused at a limit, or while draining.",
      meter.sessions_refused.value());
  for (size_t i = 0; i < kEndingNames.size(); ++i) {
    page.Add("sessions_ended_total", "Sessions that have ended.",
             With(labels, "reason", kEndingNames[i]),
             meter.sessions_ended[i].value());
  }
  add("tenant_buffers", "Live buffers.", budgets.buffers->used());
  add("tenant_busy_seconds_total",
      "Time that finished launches ran on compute units.",
      Seconds(Span(meter.busy_nanoseconds.value())));
  add("tenant_queued_bytes",
      "Daemon memory for open calls, queued commands and their results.",
      budgets.queued_bytes->used());
  add("tenant_memory_bytes", "Device memory held, on all devices.",
      tenant.memory()->used());
  if (const uint64_t quota = tenant.settings()->memory; quota != UINT64_MAX) {
    add("tenant_memory_quota_bytes", "The most device memory to be held.",
        quota);
  }
}

void AddMemory(Card& card, const CardState& state, const Labels& labels,
               Page& page) {
  const DeviceMemory::Usage usage = card.memory().usage();
  page.Add("device_saved_bytes",
           "Buffers that are on the host, and in no bank just now.", labels,
           usage.on_host);
  // The card may have been reprogrammed since `state`.
  const bool approved = state.loaded && !state.loaded->uploaded &&
                        state.loaded->image == usage.xclbin;
  for (size_t i = 0; i < usage.by_bank.size(); ++i) {
    const xclbin::Bank& bank = usage.xclbin->metadata.banks[i];
    if (!bank.usable()) continue;
    const Labels of_bank = With(With(labels, "bank", absl::StrCat(i)), "tag",
                                approved ? bank.tag : Activity::kUploaded);
    page.Add("bank_size_bytes", "The size of a bank of the loaded xclbin.",
             of_bank, bank.size);
    page.Add("bank_used_bytes", "What buffers take of it.", of_bank,
             usage.by_bank[i]);
  }
}

void AddReservation(Card& card, SessionTable& sessions, Page& page) {
  const Labels labels = {{"device", card.name()}};
  const std::optional<Hold> hold = card.scheduler().hold();
  if (hold && hold->stage != Hold::Stage::kFailed) {
    page.Add("reservation_remaining_seconds",
             "The time that a tenant's reservation has left.",
             With(labels, "tenant", hold->holder),
             Seconds(std::max(hold->until - SteadyNow(), Span::zero())));
  }
  std::map<std::string, int> waiting;
  for (const std::string& tenant : sessions.WaitingFor(card)) ++waiting[tenant];
  for (const auto& [tenant, count] : waiting) {
    page.Add("reservation_waiters",
             "A tenant's requests that would take this device.",
             With(labels, "tenant", tenant), count);
  }
}

void AddCard(Card& card, Page& page) {
  const Labels labels = {{"device", card.name()}};
  const auto add = [&](const char* name, const char* help, double value) {
    page.Add(name, help, labels, value);
  };
  const std::shared_ptr<const CardState> state = card.state();
  std::string loaded;
  if (state->loaded) {
    loaded =
        state->loaded->uploaded ? Activity::kUploaded : state->loaded->name;
  }
  page.Add("device_info", "Always 1. Names the platform and the loaded xclbin.",
           With(With(labels, "platform", state->platform), "xclbin", loaded),
           1);
  add("device_up", "Whether the device works.", card.works());
  AddMemory(card, *state, labels, page);
  if (const auto celsius = state->sensors.temperature_celsius) {
    add("device_temperature_celsius", "The FPGA's temperature.", *celsius);
  }
  if (const auto watts = state->sensors.power_watts) {
    add("device_power_watts", "What the whole card draws.", *watts);
  }

  const Activity activity = card.scheduler().activity();
  add("compute_units", "Compute units of the loaded xclbin.", activity.units);
  add("hung_compute_units", "Compute units set aside for a hung launch.",
      activity.hung_units);
  add("launches_running", "Launches that run now.", activity.running);
  add("launches_waiting", "Launches that wait for a compute unit.",
      activity.waiting);
  add("reservations_total", "Reservations that have begun.",
      activity.reservations);
  add("hangs_total", "Launches that passed --launch_timeout.", activity.hangs);
  add("device_losses_total", "Failures that lost the device's memory.",
      activity.losses);
  add("reprogrammings_total", "Attempts to load another xclbin.",
      activity.reprogrammings);
  add("reprogramming_failures_total", "Attempts to load one that failed.",
      activity.failed_reprogrammings);
  add("reprogramming_seconds_total", "Time spent on reprogramming.",
      Seconds(activity.reprogramming_time));
  add("isolation_seconds_total",
      "Time spent on moving buffers to keep tenants apart.",
      Seconds(activity.isolation_time));
  for (const auto& [kernel, time] : activity.busy_time) {
    page.Add("kernel_busy_seconds_total",
             "Time on compute units, with that of running launches so far.",
             With(labels, "kernel", kernel), Seconds(time));
  }
}

}  // namespace

std::vector<prometheus::MetricFamily> CollectMetrics(
    Server& server, const Inventory& inventory) {
  Page page;
  page.Add("build_info", "Always 1. Names the daemon's version.",
           {{"version", kVersion}}, 1);
  page.Add("ready", "Whether a device works and the daemon is not draining.",
           {}, server.ready());
  page.Add("draining", "Whether the daemon waits for sessions to end, to stop.",
           {}, server.sessions().draining());
  page.Add("config_ok", "Whether the latest reading of --config succeeded.", {},
           server.config_ok());
  page.Add("log_dropped_lines_total",
           "Lines of the log that stderr did not take in time.", {},
           DroppedLogLines());
  page.Add("host_memory_bytes",
           "Host memory reserved for all buffers and uploaded xclbins.", {},
           inventory.host_memory_used());
  page.Add("host_memory_limit_bytes", "The value of --host_memory.", {},
           inventory.host_memory_limit());
  AddLatencies(*server.tenants().daemon().latencies, page);
  for (const auto& tenant : server.tenants().Tenants()) {
    AddTenant(*tenant, server.tenants().daemon(), page);
  }
  for (const auto& card : server.cards().all()) {
    AddCard(*card, page);
    AddReservation(*card, server.sessions(), page);
  }
  return std::move(page).Finish();
}

}  // namespace polaris::server
