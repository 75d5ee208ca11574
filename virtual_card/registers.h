#ifndef VIRTUAL_CARD_REGISTERS_H_
#define VIRTUAL_CARD_REGISTERS_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/card_backend.h"
#include "xclbin/metadata.h"

namespace polaris::virtual_card {

// Returns the launch that these registers ask of a kernel's unit, by the
// xclbin's argument layout. Fails if they point at memory that the unit cannot
// reach.
absl::StatusOr<DecodedLaunch> DecodeRegisters(const xclbin::Metadata& xclbin,
                                              size_t kernel, size_t unit,
                                              ByteSpan registers,
                                              const AddressMap& addresses);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REGISTERS_H_
