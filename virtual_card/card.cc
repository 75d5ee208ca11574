#include "virtual_card/card.h"

#include <cerrno>
#include <utility>

#include "virtual_card/refusal.h"
#include "xclbin/reader.h"

namespace polaris::virtual_card {

Card::Card(int index, SysfsTree tree, CardControls& controls,
           std::unique_ptr<server::Device> worker)
    : index_(index),
      tree_(std::move(tree)),
      controls_(controls),
      epoch_(controls.epoch),
      worker_(std::move(worker)),
      executor_(*worker_, controls) {
  // An earlier process may have left its xclbin on show.
  tree_.ShowXclbin(index_, {}, {});
}

Card::~Card() {
  executor_.Stop();
  worker_.reset();
}

// The refusals come in the driver's order.
void Card::Load(std::string xclbin, bool force) {
  absl::StatusOr<xclbin::Metadata> metadata = xclbin::Read(xclbin);
  if (!metadata.ok() || metadata->uuid == Uuid{}) Refuse(EINVAL);

  std::lock_guard lock(mutex_);
  if (program_) {
    // A unit that runs on after its context was closed needs a reset.
    if (!program_->locked() && !executor_.idle()) Refuse(EDEADLK);
    if (program_->metadata().uuid == metadata->uuid && !force) return;
    if (program_->locked()) Refuse(EBUSY);
  }
  if (!worker_->Accepts(*metadata).ok()) Refuse(EOPNOTSUPP);
  if (!addresses_.empty()) Refuse(EPERM);
  if (controls_.failing_loads > 0) {
    --controls_.failing_loads;
    Refuse(EIO);
  }

  const auto image = std::make_shared<xclbin::Image>(
      xclbin::Image{*std::move(metadata), std::move(xclbin)});
  program_.reset();
  if (!worker_->Load(image).ok()) {
    tree_.ShowXclbin(index_, {}, {});
    Refuse(EIO);
  }
  program_.emplace(image);
  tree_.ShowXclbin(index_, image->metadata.uuid, program_->ListUnits());
  ++controls_.counts.loads;
}

std::shared_ptr<const AddressMap::Range> Card::Allocate(uint32_t bank,
                                                        uint64_t size) {
  std::lock_guard lock(mutex_);
  const std::vector<xclbin::Bank>& banks = program().metadata().banks;
  if (bank >= banks.size() || !banks[bank].usable()) Refuse(EINVAL);
  return addresses_.Take(*worker_, bank, banks[bank], size);
}

void Card::Execute(Program::Owner owner, const std::vector<uint32_t>& units,
                   ByteSpan registers,
                   std::function<void(bool succeeded)> finish) {
  Executor::Command command{{}, 0, std::move(finish)};
  {
    std::lock_guard lock(mutex_);
    for (const uint32_t unit : units) {
      if (!program().HasContext(owner, unit)) continue;
      command.launches[unit] = program().Decode(unit, registers, addresses_);
      command.kernel_key = KernelKey(program().KernelOf(unit).name);
    }
  }
  if (command.launches.empty()) Refuse(EINVAL);
  ++controls_.counts.launches;
  executor_.Submit(std::move(command));
}

void Card::Forget(Program::Owner owner) {
  std::lock_guard lock(mutex_);
  if (program_) program_->CloseContexts(owner);
}

Program& Card::program() {
  if (!program_) Refuse(EINVAL);
  return *program_;
}

}  // namespace polaris::virtual_card
