// The code in an xclbin that `polarisctl pack` made. Users keep these files, so
// every version of the format must stay readable; docs/reference/pack.md
// defines it.
#ifndef XCLBIN_PACKED_H_
#define XCLBIN_PACKED_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "xclbin/container.h"
#include "xclbin/metadata.h"

namespace polaris::xclbin {

inline constexpr uint32_t kPackedVersion = 2;
inline constexpr size_t kMaxPackedUnits = 128;
inline constexpr size_t kMaxLinks = 4096;
inline constexpr uint32_t kMaxLinkDepth = 1 << 24;

// Native code exports `void PREFIX<kernel>(void* const* arguments)`. A buffer's
// element of `arguments` is its pointer, and a stream's is the address of its
// handle. Any other element is the address of a writable copy of the value,
// aligned to kValueAlignment.
inline constexpr char kEntryPrefix[] = "polaris_kernel_v1_";
inline constexpr size_t kValueAlignment = 128;
// Where sanitized code expects the record of which bytes it may touch.
inline constexpr uint64_t kShadowAddress = uint64_t{1} << 44;

// The code of some kernels.
struct Module {
  enum class Language : uint32_t { kNative = 1, kOpenCl = 2 };

  Language language = Language::kNative;
  // For native code, the CPU, as ThisMachine() names it.
  std::string machine;
  std::vector<std::string> kernels;
  // An ELF shared object, or OpenCL C that includes no file.
  std::string code;
  CodeTraits traits = {};

  bool operator==(const Module&) const = default;
};

// A stream from an argument of one compute unit to one of another.
struct Link {
  struct End {
    std::string unit;
    // The id of one of the kernel's streams.
    uint32_t stream = 0;

    auto operator<=>(const End&) const = default;
  };

  End from;
  End to;
  // In words. 0 if the link file gives none.
  uint32_t depth = 0;

  bool operator==(const Link&) const = default;
};

struct PackedCode {
  std::vector<Module> modules;
  std::vector<Link> links = {};
};

// The CPU of this machine, such as "x86_64".
std::string ThisMachine();

// As Write() in writer.h, with the code in a section of its own.
std::string WritePacked(const Metadata& metadata, const PackedCode& code);

// The code of a packed xclbin file. Safe on any bytes.
absl::StatusOr<PackedCode> ReadPackedCode(absl::string_view bytes);

// For the reader: if the file is packed, says so in `metadata`. If the version
// is known, checks that each kernel is in exactly one module, and that each
// link joins two streams that no other does.
absl::Status ReadPacking(const Container& file, Metadata& metadata);

}  // namespace polaris::xclbin

#endif  // XCLBIN_PACKED_H_
