// For tests: one xclbin with most of what real ones have.
#ifndef TESTS_SUPPORT_SAMPLE_XCLBIN_H_
#define TESTS_SUPPORT_SAMPLE_XCLBIN_H_

#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "xclbin/metadata.h"
#include "xclbin/writer.h"

namespace polaris::xclbin {

inline Metadata Sample() {
  using enum Parameter::Kind;
  Metadata sample;
  sample.platform = "xilinx_u280_gen3x16_xdma_1_202211_1";
  sample.uuid = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  sample.interface_uuid = "00112233445566778899aabbccddeeff";
  sample.banks = {{"DDR[0]", 16 * kGiB, Bank::Kind::kDdr, /*used=*/false},
                  {"HBM[0]", 256 * kMiB, Bank::Kind::kHbm},
                  {"HBM[1]", 256 * kMiB, Bank::Kind::kHbm},
                  {"PLRAM", 128 * kKiB, Bank::Kind::kPlram},
                  {"PLRAM", 128 * kKiB, Bank::Kind::kPlram},
                  {"dc_0", 0, Bank::Kind::kStream},
                  {"MBG[1:2]", 0, Bank::Kind::kHbm, true, 0, {1, 2}}};
  sample.kernels = {{.name = "feed",
                     .parameters = {{"in", kBuffer, 0, "float const*"},
                                    {"log", kBuffer, 0, "void*"},
                                    {"count", kUint, 4, "unsigned int"},
                                    {"shift", kInt, 1, "char"}},
                     .units = {{"feed_1", {{1, 2, 6}, {3}, {}, {}}},
                               {"feed_2", {{2}, {1, 4}, {}, {}}}},
                     .streams = {{"out", "stream<float, 0>&", 1}},
                     .hidden = {{"printf_buffer", kUint, 8, "uint"}}},
                    {.name = "filter",
                     .parameters = {},
                     .units = {{"filter_1", {}}},
                     .streams = {{"x", "stream<float, 0>&"}},
                     .free_running = true}};
  AssignAddresses(sample);
  return sample;
}

// A PARTITION_METADATA section, with an interface_uuid in /`parent`/@0.
inline std::string SampleDeviceTree(const std::string& parent,
                                    const std::string& uuid) {
  const auto word = [](uint32_t value) {
    return std::string{static_cast<char>(value >> 24),
                       static_cast<char>(value >> 16),
                       static_cast<char>(value >> 8), static_cast<char>(value)};
  };
  const auto padded = [](std::string text) {
    text.resize(RoundUp(text.size() + 1, 4));
    return text;
  };
  const auto node = [&](const std::string& name, const std::string& content) {
    return word(1) + padded(name) + content + word(2);
  };
  const auto property = [&](uint32_t name, const std::string& value) {
    return word(3) + word(value.size() + 1) + word(name) + padded(value);
  };
  const std::string names("logic_uuid\0interface_uuid\0", 26);
  const std::string tokens =
      node("", property(0, std::string(32, 'f')) +
                   node(parent, node("@0", property(11, uuid)))) +
      word(9);
  constexpr uint32_t kStart = 56;
  std::string tree = word(0xd00dfeed) +
                     word(kStart + tokens.size() + names.size()) +
                     word(kStart) + word(kStart + tokens.size());
  tree.resize(kStart);
  return tree + tokens + names;
}

}  // namespace polaris::xclbin

#endif  // TESTS_SUPPORT_SAMPLE_XCLBIN_H_
