#ifndef VIRTUAL_CARD_LOADED_XCLBIN_H_
#define VIRTUAL_CARD_LOADED_XCLBIN_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// The xclbin on a card: its compute units as the driver numbers them, and which
// descriptors have a context on each. A context is the driver's word for the
// right to use a unit. Not thread-safe.
class LoadedXclbin {
 public:
  // A context on this index locks the xclbin, and no unit.
  static constexpr uint32_t kNoUnit = 0xffffffff;

  // Stands for one open descriptor.
  using Owner = const void*;

  explicit LoadedXclbin(const xclbin::Image& xclbin);

  const xclbin::Metadata& metadata() const { return xclbin_; }
  size_t unit_count() const { return units_.size(); }
  // The content of one of kXclbinAttributes.
  std::string Attribute(absl::string_view name,
                        const AddressMap& addresses) const;
  // Returns the driver's number for the unit with a name such as "vadd:vadd_1".
  uint32_t IndexOf(const std::string& name) const;

  // An owner may open a shared context again, and must close it as often.
  void OpenContext(Owner owner, uint32_t unit, bool exclusive);
  void CloseContext(Owner owner, uint32_t unit);
  void CloseContexts(Owner owner);
  bool HasContext(Owner owner, uint32_t unit) const;
  // Whether any context is open, which keeps the xclbin from being replaced.
  bool locked() const { return !contexts_.empty(); }

  // DecodeRegisters() for the unit with this number.
  absl::StatusOr<DecodedLaunch> Decode(uint32_t unit, ByteSpan registers,
                                       const AddressMap& addresses) const;

  // A read of the first register of the unit with this number.
  server::RegisterAccess RegistersOf(uint32_t unit) const;
  // A read of the register at this address on the card, if a unit has it.
  std::optional<server::RegisterAccess> RegisterAt(uint64_t address) const;

 private:
  struct Unit {
    // Indices into the metadata.
    size_t kernel = 0;
    size_t index = 0;
    std::string name;
    uint64_t address = 0;
  };
  struct Contexts {
    std::multiset<Owner> owners;
    bool exclusive = false;
  };

  std::string UnitsText() const;
  std::string BankUsageText(const AddressMap& addresses) const;

  const xclbin::Metadata xclbin_;
  // The file's sections of banks, without and with their groups.
  std::string banks_;
  std::string grouped_banks_;
  std::vector<Unit> units_;
  // Has no entry for a unit with no open context.
  std::map<uint32_t, Contexts> contexts_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_LOADED_XCLBIN_H_
