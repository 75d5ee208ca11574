// What an xclbin says about itself, as plain structs.
#ifndef XCLBIN_METADATA_H_
#define XCLBIN_METADATA_H_

#include <cstdint>
#include <string>
#include <vector>

namespace polaris::xclbin {

// A bank is named by its index in Metadata::banks.
struct Bank {
  std::string tag;
  uint64_t size = 0;
};

struct Parameter {
  enum class Kind { kBuffer, kInt, kUint, kFloat, kRaw };

  std::string name;
  Kind kind = Kind::kRaw;
  // Of a value; 0 for a buffer. A number has 1, 2, 4 or 8 bytes.
  uint32_t size = 0;
  // As the source spells it.
  std::string type;
};

struct ComputeUnit {
  std::string name;
  // For each parameter of the kernel, the banks that it is wired to.
  std::vector<std::vector<uint32_t>> banks;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<ComputeUnit> units;
};

struct Metadata {
  std::string platform;
  std::vector<Bank> banks;
  std::vector<Kernel> kernels;
};

}  // namespace polaris::xclbin

#endif  // XCLBIN_METADATA_H_
