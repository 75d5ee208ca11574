#ifndef SERVER_UPLOAD_XCLBIN_TABLE_H_
#define SERVER_UPLOAD_XCLBIN_TABLE_H_

#include <map>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/mutex.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/scheduler/card.h"
#include "server/upload/uploads.h"

namespace polaris::server {

// What names mean in one session, on each card: the xclbins that it has found
// or sent, and the kernels that it has named without an xclbin. They stay
// whatever becomes of the catalogue. Thread-safe.
class XclbinTable {
 public:
  // Adds an xclbin that the card has accepted, and describes it for the client.
  absl::StatusOr<v1::Xclbin> Add(const Card& card,
                                 std::shared_ptr<const Uploads::Kept> held);

  // Null if there is none.
  std::shared_ptr<const ApprovedXclbin> Find(const Card& card,
                                             absl::string_view name) const;
  ApprovedXclbins All(const Card& card) const;

  // The session has named a kernel of this xclbin of the catalogue.
  void NoteUse(const Card& card, const std::string& xclbin);
  bool HasUsed(const Card& card, const std::string& xclbin) const;

  // The xclbin that the kernel's name alone means. Null until BindKernelName().
  std::shared_ptr<const ApprovedXclbin> XclbinOfKernel(
      const Card& card, const std::string& kernel) const;
  // Binds the name to `xclbin`, unless it is bound already. Returns the
  // binding.
  std::shared_ptr<const ApprovedXclbin> BindKernelName(
      const Card& card, const std::string& kernel,
      const std::shared_ptr<const ApprovedXclbin>& xclbin);

  // How much of `budget` its uploads hold. One that several sessions keep is
  // divided among them.
  uint64_t AmountOf(const Budget* budget) const;

  // Releases all xclbins, and refuses new ones. May take long.
  void Close();

 private:
  using ByName =
      absl::flat_hash_map<std::string, std::shared_ptr<const Uploads::Kept>>;
  struct Names {
    ByName added;
    absl::flat_hash_set<std::string> used;
    absl::flat_hash_map<std::string, std::shared_ptr<const ApprovedXclbin>>
        by_kernel;
  };

  const Names& NamesOn(const Card& card) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<const Card*, Names> by_card_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_UPLOAD_XCLBIN_TABLE_H_
