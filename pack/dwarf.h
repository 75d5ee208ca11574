// Functions and their parameters, as the compiler's debug information has them.
#ifndef PACK_DWARF_H_
#define PACK_DWARF_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris::pack {

struct Function {
  struct Parameter {
    enum class Shape {
      kValue,
      // A reference to anything but an array.
      kReference,
      // A pointer, an array, a reference to one, or an hls::burst_maxi.
      kMemory,
      // A reference to an hls::stream, or to a class that is nothing more.
      kStream,
      // Any other way to pass streams, blocks or hls::directio.
      kOtherChannel,
      // A pointer or reference to a pointer or to a function, which a device
      // cannot follow.
      kIndirect,
    };

    std::string name;
    Shape shape = Shape::kValue;
    // The type with typedefs and enums resolved, which tells the kind of a
    // number.
    std::string type;
    // How a C source would declare a value of the type.
    std::string c_type;
    // The exact type, in GNU C++.
    std::string cpp_type;
    // The size of the value, of what a reference refers to, or of a stream's
    // word.
    uint64_t size = 0;
    // It refers to a class whose members the compiler has not needed.
    bool is_incomplete = false;
  };

  std::string name;
  // The name with all its namespaces, such as "::ns::vadd".
  std::string full_name;
  // Where it is defined.
  std::string file;
  int line = 0;
  bool c_linkage = false;
  bool returns_value = false;
  bool variadic = false;
  std::vector<Parameter> parameters;
};

// The functions outside classes that an ELF shared object defines.
absl::StatusOr<std::vector<Function>> ReadFunctions(const std::string& path);

}  // namespace polaris::pack

#endif  // PACK_DWARF_H_
