#ifndef PACK_PRAGMAS_H_
#define PACK_PRAGMAS_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "pack/dwarf.h"

namespace polaris::pack {

// A `#pragma HLS interface`.
struct Interface {
  // In lower case, such as "m_axi".
  std::string mode;
  std::string port;
  // In lower case. Empty if the pragma names none.
  std::string bundle;
};

// Returns the interface pragmas in the body of the function, given the
// preprocessor's output.
std::vector<Interface> ReadInterfaces(absl::string_view preprocessed,
                                      const Function& function);

}  // namespace polaris::pack

#endif  // PACK_PRAGMAS_H_
