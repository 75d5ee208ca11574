#include "base/budget.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "base/status.h"

namespace polaris {
namespace {
// An array of Shortage. Payloads never leave the process.
constexpr char kShortagesPayload[] = "polaris/shortages";
}  // namespace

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
  if (absl::Status status = Add(amount); !status.ok()) {
    NoteShortages(amount, status);
    return status;
  }
  Charge charge;
  charge.budget_ = shared_from_this();
  charge.amount_ = amount;
  return charge;
}

std::vector<Budget::Shortage> Budget::ShortagesOf(const absl::Status& failure) {
  const std::string bytes(
      failure.GetPayload(kShortagesPayload).value_or(absl::Cord()));
  std::vector<Shortage> shortages(bytes.size() / sizeof(Shortage));
  bytes.copy(reinterpret_cast<char*>(shortages.data()), bytes.size());
  return shortages;
}

void Budget::NoteShortages(uint64_t amount, absl::Status& failure) const {
  absl::Cord payload =
      failure.GetPayload(kShortagesPayload).value_or(absl::Cord());
  for (const Budget* level = this; level; level = level->parent_.get()) {
    const uint64_t used = level->used_;
    const uint64_t wanted = used + std::min(amount, UINT64_MAX - used);
    if (const uint64_t limit = level->limit_; wanted > limit) {
      const Shortage shortage{level, wanted - limit};
      payload.Append(absl::string_view(reinterpret_cast<const char*>(&shortage),
                                       sizeof shortage));
    }
  }
  failure.SetPayload(kShortagesPayload, std::move(payload));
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
