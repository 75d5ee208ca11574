#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "pack/compiler.h"
#include "pack/linker.h"

namespace polaris::pack {
namespace {

// A stream argument of a compute unit.
struct StreamPort {
  const xclbin::Stream* stream;
  uint32_t word_size;
  // The line that joins it, if any does.
  const std::string* joined_by = nullptr;
};

using PortsByUnit = std::map<std::string, std::vector<StreamPort>>;

absl::StatusOr<StreamPort*> FindPort(const LinkSettings::Connection::End& end,
                                     PortsByUnit& ports) {
  const auto unit = ports.find(end.unit);
  if (unit == ports.end()) {
    return Invalid(
        "there is no compute unit ", end.unit, ", only ",
        absl::StrJoin(ports, ", ", [](std::string* out, const auto& each) {
          out->append(each.first);
        }));
  }
  std::vector<std::string> known;
  StreamPort* similar = nullptr;
  for (StreamPort& port : unit->second) {
    const std::string& name = known.emplace_back(port.stream->name);
    if (end.port == name) return &port;
    // These are the names of the hardware's ports.
    for (const char* suffix : {"", "_r", "_V"}) {
      if (absl::EqualsIgnoreCase(end.port, name + suffix)) similar = &port;
    }
  }
  if (similar != nullptr) return similar;
  return Invalid(end.unit, " has no stream ", end.port,
                 known.empty() ? "" : ", only ", absl::StrJoin(known, ", "));
}

// A word is passed as its bytes.
absl::Status CheckSameWords(const StreamPort& from, const StreamPort& to) {
  const auto has_side_channels = [](const StreamPort& port) {
    return absl::StrContains(port.stream->type, "axis<") ||
           absl::StrContains(port.stream->type, "ap_axi");
  };
  if (from.word_size == to.word_size &&
      has_side_channels(from) == has_side_channels(to)) {
    return absl::OkStatus();
  }
  return Invalid("it joins ", from.stream->type, " (", from.word_size,
                 " bytes a word) to ", to.stream->type, " (", to.word_size,
                 "), but the emulated device converts neither widths nor side "
                 "channels; give both ends one type");
}

absl::StatusOr<xclbin::Link> Join(const LinkSettings::Connection& connection,
                                  PortsByUnit& ports) {
  ASSIGN_OR_RETURN(StreamPort* const from, FindPort(connection.from, ports));
  ASSIGN_OR_RETURN(StreamPort* const to, FindPort(connection.to, ports));
  for (StreamPort* const port : {from, to}) {
    if (port->joined_by != nullptr) {
      return Invalid(port->stream->name, " is joined already, by ",
                     *port->joined_by);
    }
    port->joined_by = &connection.place;
  }
  RETURN_IF_ERROR(CheckSameWords(*from, *to));
  return xclbin::Link{{connection.from.unit, from->stream->id},
                      {connection.to.unit, to->stream->id},
                      connection.depth};
}

}  // namespace

absl::StatusOr<std::vector<xclbin::Link>> JoinStreams(
    const std::vector<Kernel>& kernels, const xclbin::Metadata& linked,
    const LinkSettings& settings) {
  PortsByUnit ports;
  for (size_t k = 0; k < kernels.size(); ++k) {
    const xclbin::Kernel& kernel = linked.kernels[k];
    for (const xclbin::ComputeUnit& unit : kernel.units) {
      std::vector<StreamPort>& of_unit = ports[unit.name];
      for (size_t i = 0; i < kernel.streams.size(); ++i) {
        of_unit.push_back({&kernel.streams[i], kernels[k].word_sizes[i]});
      }
    }
  }
  std::vector<xclbin::Link> links;
  for (const LinkSettings::Connection& connection : settings.connections) {
    absl::StatusOr<xclbin::Link> link = Join(connection, ports);
    if (!link.ok()) return Prefixed(link.status(), connection.place, ": ");
    links.push_back(*std::move(link));
  }
  for (const auto& [unit, of_unit] : ports) {
    for (const StreamPort& port : of_unit) {
      if (port.joined_by != nullptr) continue;
      Note(absl::StrCat("no stream_connect line joins ", unit, ".",
                        port.stream->name,
                        ", so no word will pass through it"));
    }
  }
  return links;
}

}  // namespace polaris::pack
