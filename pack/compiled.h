// Kernels that have been compiled, and not yet linked into an xclbin.
#ifndef PACK_COMPILED_H_
#define PACK_COMPILED_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "xclbin/metadata.h"
#include "xclbin/packed.h"

namespace polaris::pack {

struct Kernel {
  // It has no compute units until Link() gives it some.
  xclbin::Kernel signature;
  // For each parameter, the names of its port in lower case, such as
  // "m_axi_gmem0". Buffers share a port if their last names are equal. A value
  // has no names.
  std::vector<std::vector<std::string>> ports;
  // For each stream, the bytes of a word.
  std::vector<uint32_t> word_sizes;
  // Where the kernel is defined, for messages.
  std::string source;
};

struct Compiled {
  std::vector<Kernel> kernels;
  std::vector<xclbin::Module> modules;
  // The names of other functions that could be kernels, to suggest in messages.
  std::vector<std::string> others;
  // What the user should be told of them.
  std::vector<std::string> notes;
  // Of the sources' text, so that any change to that gives another UUID.
  std::string digest;
};

// An object file, which the stand-in for `v++ --compile` writes as an .xo.
std::string WriteObject(const Compiled& compiled);
// Safe on any bytes.
absl::StatusOr<Compiled> ReadObject(absl::string_view bytes);

// The SHA-256 of the bytes.
std::string DigestOf(absl::string_view bytes);

}  // namespace polaris::pack

#endif  // PACK_COMPILED_H_
