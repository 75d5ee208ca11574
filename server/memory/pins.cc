#include "server/memory/pins.h"

#include <mutex>

namespace polaris::server {

Pins& Pins::operator=(Pins&& other) noexcept {
  Release();
  pins_.swap(other.pins_);
  std::swap(set_aside_, other.set_aside_);
  return *this;
}

void Pins::SetAside() {
  set_aside_ = true;
  for (const Pin& pin : pins_) pin.buffer->hung_writers_ += pin.written;
}

void Pins::Add(const Need& need) {
  Block& block = *need.buffer->slot_->block;
  ++need.buffer->pins_;
  ++block.pins_;
  block.blank_ = false;
  std::list<Block*>& resident = block.memory_.resident_;
  resident.splice(resident.end(), resident, block.listed_);
  pins_.push_back({need.buffer, need.written});
}

void Pins::Release() {
  if (!pins_.empty()) {
    std::lock_guard lock(pins_[0].buffer->memory().mutex_);
    for (const Pin& pin : pins_) {
      --pin.buffer->pins_;
      --pin.buffer->slot_->block->pins_;
      pin.buffer->hung_writers_ -= set_aside_ && pin.written;
    }
  }
  pins_.clear();
  set_aside_ = false;
}

}  // namespace polaris::server
