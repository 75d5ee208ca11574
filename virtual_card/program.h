#ifndef VIRTUAL_CARD_PROGRAM_H_
#define VIRTUAL_CARD_PROGRAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/device/device.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/sysfs_tree.h"

namespace polaris::virtual_card {

// The xclbin on a card: its compute units as the driver numbers them, and who
// has a context on each. Not thread-safe.
class Program {
 public:
  // A context on this index locks the xclbin, and no unit.
  static constexpr uint32_t kNoUnit = 0xffffffff;

  // Stands for one open descriptor.
  using Owner = const void*;

  explicit Program(std::shared_ptr<const xclbin::Image> image);

  const xclbin::Metadata& metadata() const { return image_->metadata; }
  std::vector<SysfsTree::Unit> ListUnits() const;
  // By a name such as "vadd:vadd_1".
  uint32_t IndexOf(const std::string& name) const;
  const xclbin::Kernel& KernelOf(uint32_t unit) const;

  void OpenContext(Owner owner, uint32_t unit, bool exclusive);
  void CloseContext(Owner owner, uint32_t unit);
  void CloseContexts(Owner owner);
  bool HasContext(Owner owner, uint32_t unit) const;
  bool locked() const { return !contexts_.empty(); }

  // What a unit would do with these registers. Nothing if they point at memory
  // that it cannot reach.
  std::optional<server::Launch> Decode(uint32_t unit, ByteSpan registers,
                                       const AddressMap& addresses) const;

 private:
  struct Unit {
    size_t kernel = 0;
    size_t index = 0;
    SysfsTree::Unit listing;
  };
  struct Contexts {
    std::multiset<Owner> owners;
    bool exclusive = false;
  };

  const std::shared_ptr<const xclbin::Image> image_;
  std::vector<Unit> units_;
  // Only for units that have some.
  std::map<uint32_t, Contexts> contexts_;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_PROGRAM_H_
