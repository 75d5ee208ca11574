#ifndef TESTS_XRT_MODEL_CARDS_H_
#define TESTS_XRT_MODEL_CARDS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "server/device/device.h"
#include "tests/support/folder.h"
#include "tests/xrt/card_controls.h"
#include "tests/xrt/model_platform.h"
#include "virtual_card/sysfs_tree.h"
#include "xclbin/metadata.h"

namespace polaris {

// Cards for real XRT to drive, in any process that has Environment(). They run
// those of TestKernels() that a loaded xclbin names. Each process has device
// memory of its own; the controls and counts are shared.
class ModelCards {
 public:
  // As on real cards, the shell and its platform have different names.
  static constexpr char kShell[] = "polaris_model_xdma_base_1";
  static constexpr const char* kPlatform = kModelPlatform;
  static constexpr char kInterface[] = "0123456789abcdef0123456789abcdef";

  struct Options {
    // So many are plugged in at first.
    int cards = 1;
    bool copy_engine = false;
    // Without it, cards are on the bus and no more.
    bool driver = true;
    // DMA and programming take about as long as on a card.
    bool takes_time = false;
    // Syncs copy nothing, so that like a card's they take no CPU.
    bool skips_copies = false;
    // As a U250 after a boot: the card is ready, but has no DMA engine.
    bool only_first_stage = false;
  };
  using Counts = CountsOf<uint64_t>;

  ModelCards() : ModelCards(Options()) {}
  explicit ModelCards(const Options& options);
  ~ModelCards();

  // Starts this program again with the model preloaded, unless it is already.
  // After that, Export() shows a set of cards to this process too.
  static void Preload(char** argv);

  std::map<std::string, std::string> Environment() const;
  // Sets Environment() in this process, for its children to inherit, until
  // Unexport() or the end of this object.
  void Export();
  void Unexport();

  // Where the cards are kept. Tests may put files of their own there.
  const std::filesystem::path& folder() const { return folder_.path(); }

  static std::string Bdf(int card = 0);

  // The card vanishes, with its memory, its xclbin and any hung kernel.
  void Unplug(int card = 0);
  // A card appears, in place of any that was there. There can be 64.
  void Plug(int card = 0) { Plug(card, options_); }
  void Plug(int card, const Options& options);
  // Such as "ready" or "dev_offline".
  void SetAttribute(const std::string& name, const std::string& text,
                    int card = 0);

  // As the driver does it: takes the card offline, sends SIGBUS to each other
  // process that has it open, waits for them to let go, and removes the device
  // node for a while. The card is back when this returns. A firewall trip also
  // leads to a reset, a little later.
  enum class Node { kSame, kAnother };
  void Reset(int card = 0, Node node = Node::kSame);
  // A process that has the card open, other than this one; or 0.
  pid_t UserOf(int card = 0) const { return users_.AnyOther(card); }
  // While a card is frozen, calls of its driver do not return.
  void SetFrozen(bool frozen, int card = 0);
  void FailWrites(bool fail) { controls_->at(0).fails_writes = fail; }
  void CorruptReads(int card = 0) { controls_->at(card).corrupts_reads = true; }
  // The driver takes the calls of XRT 2.`minor`. With 0 it suits any XRT.
  // Unless `in_sysfs`, it does not say so.
  void SetDriver(uint32_t minor, bool in_sysfs = true);

  // As for a card that was not passed into a container.
  void RemoveNode(int card);

  // They leave the card as it was.
  void FailNextLoads(uint32_t count, int card = 0);
  // Launches of this kernel that start from now on do not run until Release().
  void Hang(const std::string& kernel, int card = 0);
  void Release(int card = 0);

  // The work-group of the last launch that had one.
  server::WorkGroup last_work_group() const;

  // Since this object was made.
  Counts counts(int card = 0) const;

  // An xclbin for these cards. Sets the platform and all addresses, and a UUID
  // that depends on the rest unless there is one.
  static std::shared_ptr<const xclbin::Image> Xclbin(xclbin::Metadata metadata);
  static void WriteXclbin(const std::filesystem::path& path,
                          xclbin::Metadata metadata);

 private:
  std::filesystem::path OtherNode(int card) const;
  void ResetTrippedCards(const std::stop_token& stop);

  const Options options_;
  const TemporaryFolder folder_;
  const virtual_card::SysfsTree tree_;
  const std::shared_ptr<Controls> controls_;
  // What Export() replaced; empty for what was not set.
  std::map<std::string, std::string> replaced_;
  const CardUsers users_{folder_.path()};
  // As in the driver, all cards' resets share one lock.
  Mutex reset_mutex_;
  // Stands for the management driver, which watches the firewalls.
  std::jthread manager_;
};

}  // namespace polaris

#endif  // TESTS_XRT_MODEL_CARDS_H_
