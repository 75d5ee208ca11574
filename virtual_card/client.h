#ifndef VIRTUAL_CARD_CLIENT_H_
#define VIRTUAL_CARD_CLIENT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "virtual_card/buffer_object.h"
#include "virtual_card/card.h"
#include "virtual_card/xocl.h"

namespace polaris::virtual_card {

// The device addresses that a program means to copy between.
struct CopyAddresses {
  uint64_t from = 0;
  uint64_t to = 0;
};

// One open descriptor of a card: answers the xocl driver's calls. Thread-safe.
// A refusal is thrown as a std::system_error.
class Client {
 public:
  Client(std::shared_ptr<Card> card, xocl::Generation generation);
  ~Client();

  // A new descriptor for the program. It is readable once for each command
  // that has ended.
  int NewDescriptor() const;
  // The driver's poll takes the event that it reports.
  void Polled(bool readable) const;

  void Ioctl(uint64_t request, void* argument,
             const std::optional<CopyAddresses>& intended);
  void* Map(uint64_t offset, uint64_t size);

 private:
  class Events;

  uint32_t Create(uint32_t flags, uint64_t size, std::byte* user_memory);
  std::shared_ptr<BufferObject> Find(uint32_t handle);
  void Free(uint32_t handle);
  void Execute(uint32_t handle);
  void Copy(xocl::CopyBuffer call,
            const std::optional<CopyAddresses>& intended);
  void Sync(const xocl::SyncBuffer& call);

  const std::shared_ptr<Card> card_;
  const xocl::Generation generation_;
  const std::shared_ptr<Events> events_;

  std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<BufferObject>> buffers_;
  uint32_t last_handle_ = 0;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_CLIENT_H_
