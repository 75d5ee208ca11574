#include "server/session/budget.h"

#include <utility>

#include "base/status.h"

namespace polaris::server {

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
  absl::Status status;
  if (used_.fetch_add(amount) + amount > limit_) {
    status = Exhausted("past the limit of ", limit_, " ", what_);
  } else if (parent_) {
    status = parent_->Add(amount);
  }
  if (!status.ok()) used_ -= amount;
  return status;
}

}  // namespace polaris::server
