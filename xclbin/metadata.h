// What an xclbin says about itself, as plain structs.
#ifndef XCLBIN_METADATA_H_
#define XCLBIN_METADATA_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace polaris::xclbin {

// The platform of the emulated device and of packed files, unless the user
// names another.
inline constexpr char kEmulatedPlatform[] = "polaris_emulated";

// Where the banks of a packed file begin, and how far they may reach. A process
// has these addresses free, and ordinary data is unlikely to look like them.
inline constexpr uint64_t kEmulatedAddresses = 0x3a5e'9e37'0000;
inline constexpr uint64_t kEmulatedAddressRange = uint64_t{1} << 44;

// A bank is named by its index in Metadata::banks, which is also XRT's.
struct Bank {
  enum class Kind { kDdr, kHbm, kPlram, kHost, kStream, kOther };

  // Whether the bank can hold buffers.
  bool usable() const {
    return used && size > 0 && kind != Kind::kStream &&
           (kind != Kind::kHost || emulated);
  }

  std::string tag;
  uint64_t size = 0;
  Kind kind = Kind::kDdr;
  bool used = true;
  uint64_t address = 0;
  // For a group, such as HBM[0:3], the banks whose memory it spans.
  std::vector<uint32_t> members = {};
  // The bank is a packed file's, so even host memory is in the daemon's reach.
  bool emulated = false;

  bool operator==(const Bank&) const = default;
};

// The hidden parameter that has the address at which an OpenCL kernel prints.
inline constexpr char kPrintfBuffer[] = "printf_buffer";

struct Parameter {
  enum class Kind { kBuffer, kInt, kUint, kFloat, kRaw };

  std::string name;
  Kind kind = Kind::kRaw;
  // The bytes of a value; 0 for a buffer. A number has 1, 2, 4 or 8 bytes.
  uint32_t size = 0;
  // The type as the source spells it.
  std::string type;
  // The parameter's index in the kernel's signature, where streams count too.
  uint32_t id = 0;
  // The byte offset among the compute unit's registers.
  uint32_t offset = 0;
  // The parameter points to OpenCL's local memory, so the value passed means
  // nothing.
  bool local = false;

  bool operator==(const Parameter&) const = default;
};

// An argument that is wired to another kernel, and that no launch passes.
struct Stream {
  std::string name;
  std::string type;
  uint32_t id = 0;

  bool operator==(const Stream&) const = default;
};

struct ComputeUnit {
  // The address of a unit that has no registers.
  static constexpr uint64_t kNoAddress = ~uint64_t{0};

  // Whether this parameter of the kernel is wired to the bank.
  bool Reaches(size_t parameter, uint32_t bank) const {
    return std::ranges::count(banks[parameter], bank) > 0;
  }

  // Without the kernel's name and colon, such as "vadd_1".
  std::string name;
  // For each parameter of the kernel, the banks that it is wired to.
  std::vector<std::vector<uint32_t>> banks;
  uint64_t address = 0;

  bool operator==(const ComputeUnit&) const = default;
};

struct Kernel {
  std::string name;
  // What a launch passes, in order.
  std::vector<Parameter> parameters;
  std::vector<ComputeUnit> units;
  std::vector<Stream> streams = {};
  // Arguments with no id, which an OpenCL runtime sets.
  std::vector<Parameter> hidden = {};
  // The kernel has no start signal, and cannot be launched.
  bool free_running = false;
  // OpenCL's reqd_work_group_size, or zeros.
  std::array<uint32_t, 3> group_size = {};
  // Vitis built the kernel from OpenCL C that calls printf, so it writes to the
  // address in its hidden argument `printf_buffer`.
  bool prints = false;

  bool operator==(const Kernel&) const = default;

  // Of a packed kernel: whether it was written in OpenCL C.
  bool IsOpenCl() const { return !hidden.empty() || group_size[0] != 0; }
};

enum class Target { kHardware, kHardwareEmulation, kSoftwareEmulation };

// What sets a packed file's code apart.
struct CodeTraits {
  // It was compiled with --debug, or with --sanitize.
  bool debug = false;
  bool sanitized = false;
  // It declares OpenCL pipes.
  bool pipes = false;

  bool operator==(const CodeTraits&) const = default;
};

struct Metadata {
  std::string platform;
  std::vector<Bank> banks;
  std::vector<Kernel> kernels;
  Target target = Target::kHardware;
  std::array<uint8_t, 16> uuid = {};
  // The shell interface that the xclbin was linked against, as 32 lower-case
  // hex digits. Empty if the file does not say.
  std::string interface_uuid = {};
  // If `polarisctl pack` made the file, the version of its format; else 0.
  uint32_t packed_version = 0;
  // `pipes` is set if any packed module has it, and the others unless some
  // native module lacks them.
  CodeTraits packed_traits = {};

  bool operator==(const Metadata&) const = default;
};

// Whether any kernel is wired to another, and so may keep state between runs.
inline bool HasStreams(const Metadata& metadata) {
  for (const Kernel& kernel : metadata.kernels) {
    if (!kernel.streams.empty()) return true;
  }
  return metadata.packed_traits.pipes;
}

// An xclbin file, and what was read from it.
struct Image {
  Metadata metadata;
  std::string bytes;
};

}  // namespace polaris::xclbin

#endif  // XCLBIN_METADATA_H_
