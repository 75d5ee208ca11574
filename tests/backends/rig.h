// What a real polarisd needs to run on either back end: the emulated device, or
// XRT above the driver model.
#ifndef TESTS_BACKENDS_RIG_H_
#define TESTS_BACKENDS_RIG_H_

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "tests/support/folder.h"
#include "tests/xrt/model_cards.h"

namespace polaris {

enum class Backend { kEmulated, kXrt, kXrtWithCopyEngine };

// As $TEST_BACKEND says: emulated (the default), xrt or xrt_with_copy_engine.
Backend ChosenBackend();

// Those of TestKernels() with these names, each on two units that reach all
// banks. The emulated daemon has only the built-in ones.
xclbin::Metadata XclbinOf(const std::vector<std::string>& kernels,
                          int banks = 2, uint64_t bank_size = 64 * kMiB);

// A daemon that starts while this exists can use its flags.
class Rig {
 public:
  explicit Rig(Backend backend, int devices = 1);
  explicit Rig(const ModelCards::Options& cards);

  // Its kernels get their built-in size rules if `with_rules`, which needs all
  // of them.
  void Add(const std::string& name, xclbin::Metadata xclbin,
           bool with_rules = false);
  // On cards, an xclbin with all built-in kernels, as the emulated device has
  // anyway. Its units reach one bank each, so buffers must move.
  const Rig& WithBuiltins();

  std::vector<std::string> Flags(std::vector<std::string> more = {}) const;

  const TemporaryFolder& folder() const { return folder_; }
  // Null on the emulated device.
  ModelCards* cards() { return cards_ ? &*cards_ : nullptr; }

 private:
  const int devices_;
  const TemporaryFolder folder_;
  std::optional<ModelCards> cards_;
  uint8_t added_ = 0;
};

}  // namespace polaris

#endif  // TESTS_BACKENDS_RIG_H_
