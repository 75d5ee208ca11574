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

inline constexpr uint32_t kPackedVersion = 1;
inline constexpr size_t kMaxPackedUnits = 128;

// Native code exports `void PREFIX<kernel>(void* const* arguments)`. A buffer's
// element of `arguments` is its pointer. Any other element is the address of a
// writable copy of the value, aligned to kValueAlignment.
inline constexpr char kEntryPrefix[] = "polaris_kernel_v1_";
inline constexpr size_t kValueAlignment = 128;

// The code of some kernels.
struct Module {
  enum class Language : uint32_t { kNative = 1, kOpenCl = 2 };

  Language language = Language::kNative;
  // For native code, the CPU, as ThisMachine() names it.
  std::string machine;
  std::vector<std::string> kernels;
  // An ELF shared object, or OpenCL C that includes no file.
  std::string code;

  bool operator==(const Module&) const = default;
};

// The CPU of this machine, such as "x86_64".
std::string ThisMachine();

// As Write() in writer.h, with the modules in a section of their own.
std::string WritePacked(const Metadata& metadata,
                        const std::vector<Module>& modules);

// The modules of a packed xclbin file. Safe on any bytes.
absl::StatusOr<std::vector<Module>> ReadModules(absl::string_view bytes);

// For the reader: the version of the format, or 0 if the file is not packed.
// If the version is known, checks that each kernel is in exactly one module.
absl::StatusOr<uint32_t> CheckPacking(const Container& file,
                                      const std::vector<Kernel>& kernels);

}  // namespace polaris::xclbin

#endif  // XCLBIN_PACKED_H_
