#ifndef VIRTUAL_CARD_ADDRESS_WATCH_H_
#define VIRTUAL_CARD_ADDRESS_WATCH_H_

#include <atomic>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "base/bytes.h"
#include "base/mutex.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/card_backend.h"

namespace polaris::virtual_card {

// Looks out for buffers' addresses in what a program gives kernels as data.
// Where the backend can make them true it has that done, and otherwise it tells
// the user of --reserve. Thread-safe.
class AddressWatch {
 public:
  AddressWatch(CardBackend& backend, const AddressMap& addresses)
      : backend_(backend), addresses_(addresses) {}

  // The program has asked XRT for a buffer's address. From now on all that it
  // uploads is searched, and an address inside a buffer counts as well.
  static void NoteAddressAsked();

  // Call it once the range has its memory.
  void OnAllocated(const AddressMap::Range& range);

  // Both end the program if they are sure of an address that cannot work.
  void CheckUpload(ByteSpan bytes);
  void CheckScalars(absl::string_view kernel, const DecodedLaunch& launch);

  // Has the backend set the addresses of all buffers, now and later, if it can.
  void SetAddresses();
  bool addresses_are_set() const;

 private:
  // In rising order.
  enum class Match { kNone, kLikely, kCertain };

  bool IsWatching() const;
  Match Classify(uint64_t word, bool asked) const;
  void Act(Match match, absl::string_view where);

  CardBackend& backend_;
  const AddressMap& addresses_;

  // Held while addresses are set.
  Mutex mutex_;
  std::atomic<bool> demanded_ = false;
  std::atomic<bool> warned_ = false;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_ADDRESS_WATCH_H_
