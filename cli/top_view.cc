#include "cli/top_view.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace polaris::cli {
namespace {

using Style = ScreenLine::Style;

std::string AsAscii(absl::string_view text) {
  std::string ascii;
  for (const char c : Printable(text)) {
    if (absl::ascii_isascii(c)) {
      ascii += c;
    } else {
      absl::StrAppendFormat(&ascii, "\\x%02x", static_cast<unsigned char>(c));
    }
  }
  return ascii;
}

std::string Clipped(const std::string& text, size_t width) {
  if (text.size() <= width) return text;
  return width == 0 ? "" : text.substr(0, width - 1) + "~";
}

class TopTable {
 public:
  struct Column {
    // Null leaves the column out.
    const char* title;
    bool number = false;
    // On a narrow screen, the columns with the highest go first; 0 never does.
    int dispensable = 0;
  };

  explicit TopTable(std::vector<Column> columns)
      : columns_(std::move(columns)) {}

  size_t size() const { return rows_.size(); }

  // There is a cell for each column.
  void Add(std::vector<std::string> cells, Style style = Style::kPlain) {
    for (std::string& cell : cells) cell = cell.empty() ? "-" : AsAscii(cell);
    rows_.emplace_back(std::move(cells), style);
  }

  // Writes the heading, and at most `most` lines below it.
  void Write(size_t width, size_t most, std::vector<ScreenLine>& out) const {
    const size_t shown =
        size() <= most ? size() : std::max<size_t>(most, 1) - 1;
    const std::vector<size_t> widths = Widths(width, shown);
    std::vector<std::string> titles;
    titles.reserve(columns_.size());
    for (const Column& each : columns_) {
      titles.emplace_back(absl::NullSafeStringView(each.title));
    }
    out.push_back({Line(titles, widths), Style::kHeading});
    for (size_t i = 0; i < shown; ++i) {
      out.push_back({Line(rows_[i].first, widths), rows_[i].second});
    }
    if (shown < size() && most > 0) {
      out.push_back({absl::StrCat("(", size() - shown, " more)")});
    }
  }

 private:
  static constexpr size_t kGap = 2;
  // Text is cut to this before a column is dropped.
  static constexpr size_t kNarrowText = 21;

  // 0 for a column that is left out.
  std::vector<size_t> Widths(size_t limit, size_t rows) const {
    std::vector<size_t> widths(columns_.size());
    for (size_t i = 0; i < widths.size(); ++i) {
      if (columns_[i].title == nullptr) continue;
      widths[i] = absl::string_view(columns_[i].title).size();
      for (size_t row = 0; row < rows; ++row) {
        widths[i] = std::max(widths[i], rows_[row].first[i].size());
      }
    }
    const auto excess = [&](size_t widest) {
      size_t total = 0;
      for (const size_t each : widths) {
        if (each > 0) total += std::min(each, widest) + kGap;
      }
      return total - kGap > limit;
    };
    for (int rank = static_cast<int>(widths.size());
         rank > 0 && excess(kNarrowText); --rank) {
      for (size_t i = 0; i < widths.size(); ++i) {
        if (columns_[i].dispensable == rank) widths[i] = 0;
      }
    }
    size_t widest = *std::max_element(widths.begin(), widths.end());
    while (widest > kNarrowText && excess(widest)) --widest;
    for (size_t& each : widths) each = std::min(each, widest);
    return widths;
  }

  std::string Line(const std::vector<std::string>& cells,
                   const std::vector<size_t>& widths) const {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = Clipped(cells[i], widths[i]);
      const std::string padding(widths[i] - cell.size(), ' ');
      line += columns_[i].number ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
    absl::StripTrailingAsciiWhitespace(&line);
    return line;
  }

  std::vector<Column> columns_;
  std::vector<std::pair<std::vector<std::string>, Style>> rows_;
};

std::string ShortTime(double seconds) {
  if (seconds < 60) return absl::StrFormat("%.1fs", seconds);
  const auto whole = static_cast<uint64_t>(seconds);
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

// The share of one compute unit that tenants and sessions have used lately.
class Loads {
 public:
  Loads(const DaemonSample& now, const PoolSample* before) {
    if (before == nullptr) return;
    for (const DaemonSample& old : *before) {
      // A daemon that has restarted counts from zero, and uses the ids again.
      if (!old.info.answered || old.info.instance != now.info.instance) {
        continue;
      }
      elapsed_ = now.taken - old.taken;
      for (const auto& each : old.usage.tenants) {
        tenants_[each.name] = each.busy.count();
      }
      for (const auto& each : old.usage.sessions) {
        sessions_[each.id] = each.busy.count();
      }
    }
  }

  std::optional<double> Of(const TenantInfo& tenant) {
    return Share(tenant.busy.count(), tenants_[tenant.name]);
  }
  std::optional<double> Of(const SessionInfo& session) {
    return Share(session.busy.count(), sessions_[session.id]);
  }

 private:
  std::optional<double> Share(uint64_t now, uint64_t before) const {
    if (elapsed_ <= Span::zero() || now < before) return std::nullopt;
    return static_cast<double>(now - before) / elapsed_.count();
  }

  Span elapsed_{0};
  std::map<std::string, uint64_t> tenants_;
  std::map<uint64_t, uint64_t> sessions_;
};

std::string Percent(std::optional<double> share) {
  return share ? absl::StrFormat("%.0f%%", *share * 100) : "";
}

TopTable DaemonTable(const PoolSample& pool) {
  TopTable table(
      {{"DAEMON"}, {"VERSION", false, 2}, {"SESSIONS", true, 1}, {"STATE"}});
  for (const DaemonSample& daemon : pool) {
    const DaemonInfo& info = daemon.info;
    const std::string& trouble =
        info.refusal.empty() ? info.why_no_devices : info.refusal;
    table.Add({info.server, info.version,
               info.answered ? absl::StrCat(info.sessions) : "",
               trouble.empty() ? "ok" : trouble},
              trouble.empty() ? Style::kPlain : Style::kTrouble);
  }
  return table;
}

// With one daemon, its name need not be in every row.
TopTable::Column DaemonColumn(const PoolSample& pool) {
  return {pool.size() > 1 ? "DAEMON" : nullptr};
}

TopTable DeviceTable(const PoolSample& pool) {
  TopTable table({DaemonColumn(pool),
                  {"DEVICE"},
                  {"XCLBIN", false, 3},
                  {"USED", true},
                  {"SIZE", true, 2},
                  {"RUN", true, 1},
                  {"WAIT", true, 1},
                  {"TEMP", true, 4},
                  {"POWER", true, 5},
                  {"STATE"}});
  for (const DaemonSample& daemon : pool) {
    for (const DeviceInfo& device : daemon.info.devices) {
      uint64_t used = 0;
      uint64_t size = 0;
      for (const BankInfo& bank : device.banks) {
        used += bank.used;
        size += bank.size;
      }
      std::string trouble = device.problem;
      if (trouble.empty() && !device.hung_compute_units.empty()) {
        trouble = "hung: " + absl::StrJoin(device.hung_compute_units, ", ");
      }
      table.Add(
          {daemon.info.server, device.name, device.loaded_xclbin,
           FormatByteSize(used), FormatByteSize(size),
           absl::StrCat(device.running_launches),
           absl::StrCat(device.waiting_launches),
           device.temperature_celsius
               ? absl::StrFormat("%.0f C", *device.temperature_celsius)
               : "",
           device.power_watts ? absl::StrFormat("%.0f W", *device.power_watts)
                              : "",
           trouble.empty() ? "ok" : trouble},
          trouble.empty() ? Style::kPlain : Style::kTrouble);
    }
  }
  return table;
}

// It has a row for each device that is reserved or waited for.
TopTable ReservationTable(const PoolSample& pool) {
  TopTable table({DaemonColumn(pool),
                  {"DEVICE"},
                  {"RESERVED BY"},
                  {"SESSION", true, 1},
                  {"LEFT", true},
                  {"WAITING"}});
  for (const DaemonSample& daemon : pool) {
    for (const DeviceInfo& device : daemon.info.devices) {
      const bool held = !device.reserved_by.empty();
      if (!held && device.waiting_tenants.empty()) continue;
      table.Add({daemon.info.server, device.name, device.reserved_by,
                 held ? absl::StrCat(device.reserving_session) : "",
                 held ? ShortTime(device.reserved_for.count() / 1e3) : "",
                 absl::StrJoin(device.waiting_tenants, ", ")});
    }
  }
  return table;
}

// Rows of tenants or sessions. The busiest come first, as the rest may not fit.
struct RankedRow {
  double load;
  uint64_t memory;
  std::vector<std::string> cells;
};

void AddRanked(std::vector<RankedRow> rows, TopTable& table) {
  std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) {
    return std::tie(a.load, a.memory) > std::tie(b.load, b.memory);
  });
  for (RankedRow& row : rows) table.Add(std::move(row.cells));
}

std::pair<TopTable, TopTable> UseTables(const PoolSample& pool,
                                        const PoolSample* before) {
  const TopTable::Column load{before != nullptr ? "LOAD" : nullptr, true};
  TopTable tenants({DaemonColumn(pool),
                    {"TENANT"},
                    {"WEIGHT", true, 4},
                    {"SESSIONS", true, 1},
                    {"MEMORY", true},
                    {"QUOTA", true, 2},
                    {"BUSY", true, 3},
                    load});
  TopTable sessions({DaemonColumn(pool),
                     {"SESSION", true},
                     {"TENANT"},
                     {"FROM", false, 6},
                     {"AGE", true, 2},
                     {"BUFFERS", true, 5},
                     {"MEMORY", true},
                     {"COMMANDS", true, 3},
                     {"MOVED", true, 4},
                     {"BUSY", true, 1},
                     load});
  std::vector<RankedRow> of_tenants, of_sessions;
  for (const DaemonSample& daemon : pool) {
    Loads loads(daemon, before);
    for (const TenantInfo& each : daemon.usage.tenants) {
      const std::optional<double> share = loads.Of(each);
      of_tenants.push_back(
          {share.value_or(0),
           each.memory_bytes,
           {daemon.info.server, each.name, absl::StrCat(each.weight),
            absl::StrCat(each.sessions), FormatByteSize(each.memory_bytes),
            each.memory_quota_bytes ? FormatByteSize(*each.memory_quota_bytes)
                                    : "",
            ShortTime(each.busy.count() / 1e9), Percent(share)}});
    }
    for (const SessionInfo& each : daemon.usage.sessions) {
      const std::optional<double> share = loads.Of(each);
      of_sessions.push_back(
          {share.value_or(0),
           each.memory_bytes,
           {daemon.info.server, absl::StrCat(each.id), each.tenant, each.peer,
            ShortTime(each.age.count() / 1e3), absl::StrCat(each.buffers),
            FormatByteSize(each.memory_bytes), absl::StrCat(each.commands),
            FormatByteSize(each.moved_bytes),
            ShortTime(each.busy.count() / 1e9), Percent(share)}});
    }
  }
  AddRanked(std::move(of_tenants), tenants);
  AddRanked(std::move(of_sessions), sessions);
  return {std::move(tenants), std::move(sessions)};
}

// Deals lines out in turn, so that a long table cannot crowd out the others.
std::vector<size_t> DealLines(const std::vector<TopTable>& tables,
                              size_t rows) {
  // Each has a heading, and an empty line before the next.
  size_t left = rows - std::min(rows, 2 * tables.size() - 1);
  std::vector<size_t> lines(tables.size());
  for (bool wanted = true; wanted;) {
    wanted = false;
    for (size_t i = 0; i < tables.size() && left > 0; ++i) {
      if (lines[i] == tables[i].size()) continue;
      ++lines[i];
      --left;
      wanted = true;
    }
  }
  return lines;
}

}  // namespace

std::vector<ScreenLine> RenderTop(const PoolSample& now,
                                  const PoolSample* before, ScreenSize size) {
  auto [tenants, sessions] = UseTables(now, before);
  std::vector<TopTable> tables = {DaemonTable(now), DeviceTable(now),
                                  std::move(tenants), std::move(sessions)};
  if (TopTable reservations = ReservationTable(now); reservations.size() > 0) {
    tables.insert(tables.begin() + 2, std::move(reservations));
  }
  const std::vector<size_t> shares = DealLines(tables, size.rows);
  std::vector<ScreenLine> lines;
  for (size_t i = 0; i < tables.size(); ++i) {
    if (i > 0) lines.emplace_back();
    tables[i].Write(size.columns, shares[i], lines);
  }
  lines.resize(std::min(lines.size(), size.rows));
  for (ScreenLine& line : lines) line.text = Clipped(line.text, size.columns);
  return lines;
}

}  // namespace polaris::cli
