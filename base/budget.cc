#include "base/budget.h"

#include <utility>

#include "base/status.h"

namespace polaris {

Budget::Charge& Budget::Charge::operator=(Charge&& other) noexcept {
  ShrinkTo(0);
  budget_ = std::move(other.budget_);
  amount_ = other.amount_;
  return *this;
}

void Budget::Charge::ShrinkTo(uint64_t amount) {
  if (amount >= amount_) return;
  for (Budget* level = budget_.get(); level; level = level->parent_.get()) {
    level->used_ -= amount_ - amount;
  }
  amount_ = amount;
}

absl::StatusOr<Budget::Charge> Budget::Take(uint64_t amount) {
  RETURN_IF_ERROR(Add(amount));
  Charge charge;
  charge.budget_ = shared_from_this();
  charge.amount_ = amount;
  return charge;
}

absl::Status Budget::Add(uint64_t amount) {
  const uint64_t limit = limit_;
  uint64_t used = used_;
  do {
    if (amount > limit || used > limit - amount) {
      return Exhausted("past the limit of ", limit, " ", what_);
    }
  } while (!used_.compare_exchange_weak(used, used + amount));
  absl::Status status = parent_ ? parent_->Add(amount) : absl::OkStatus();
  if (!status.ok()) used_ -= amount;
  return status;
}

}  // namespace polaris
