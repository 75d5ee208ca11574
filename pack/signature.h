#ifndef PACK_SIGNATURE_H_
#define PACK_SIGNATURE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pack/compiled.h"
#include "pack/dwarf.h"

namespace polaris::pack {

// Describes a function of C++ or C as a kernel, by its types and by the pragmas
// in its preprocessed source. May add to `notes`.
absl::StatusOr<Kernel> DescribeFunction(const Function& function,
                                        const std::string& preprocessed,
                                        std::vector<std::string>& notes);

}  // namespace polaris::pack

#endif  // PACK_SIGNATURE_H_
