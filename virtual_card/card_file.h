#ifndef VIRTUAL_CARD_CARD_FILE_H_
#define VIRTUAL_CARD_CARD_FILE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "base/mutex.h"
#include "virtual_card/buffer_object.h"
#include "virtual_card/driver_api.h"
#include "virtual_card/virtual_card.h"
#include "virtual_card/xocl.h"

namespace polaris::virtual_card {

// The device addresses that a program means to copy between.
struct CopyAddresses {
  uint64_t from = 0;
  uint64_t to = 0;
};

// One open file of a card's device node, which answers the xocl driver's calls.
// Thread-safe. A refusal is thrown as a std::system_error.
class CardFile {
 public:
  CardFile(std::shared_ptr<VirtualCard> card, xocl::Generation generation);
  ~CardFile();

  // Makes the descriptor that the program gets. It is readable once for each
  // command that has ended.
  int NewDescriptor() const;
  // Called after each poll() of the descriptor. As in the driver, a poll
  // consumes the event that it reports.
  void Polled(bool readable) const;

  // `intended` is set during a call of xrt::bo::copy. Returns 0, or a
  // descriptor that the call has opened.
  int Ioctl(uint64_t request, void* argument,
            const std::optional<CopyAddresses>& intended);
  void* Map(uint64_t offset, uint64_t size);

  // These make a call of xrt::runlist, and supply what XRT does not tell the
  // driver: which runs are in a chain, and which chains form one list. They let
  // the call's exceptions through.
  static void AddToRunList(AddRunFunction* add, void* list, const void* run);
  static void ExecuteRunList(ExecuteRunsFunction* execute, void* list);

 private:
  class Events;

  // The calls that return 0.
  void Serve(xocl::Call kind, uint64_t request, void* argument,
             const std::optional<CopyAddresses>& intended);
  void Sync(const xocl::SyncBuffer& call);
  uint32_t Create(uint32_t flags, uint64_t size, std::byte* user_memory);
  std::shared_ptr<BufferObject> Find(uint32_t handle);
  void Free(uint32_t handle);
  void Describe(xocl::DescribeBuffer& call);
  std::shared_ptr<BufferObject> FindCommand(uint32_t handle);
  void Execute(uint32_t handle);
  void StartUnit(const BufferObject& command,
                 std::function<void(bool succeeded)> finish,
                 std::shared_ptr<CommandScheduler::Sequence> sequence);
  void StartChain(const std::shared_ptr<BufferObject>& chain);
  // Writes a run's handle where XRT has just left a blank in a chain.
  void CompleteChain(uint32_t run);
  void Copy(xocl::CopyBuffer call,
            const std::optional<CopyAddresses>& intended);

  const std::shared_ptr<VirtualCard> card_;
  const xocl::Generation generation_;
  const std::shared_ptr<Events> events_;

  Mutex mutex_;
  std::map<uint32_t, std::shared_ptr<BufferObject>> buffers_
      ABSL_GUARDED_BY(mutex_);
  uint32_t last_handle_ ABSL_GUARDED_BY(mutex_) = 0;
  // By the driver's number for the unit.
  std::map<uint32_t, std::unique_ptr<RegisterWindow>> windows_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_CARD_FILE_H_
