#ifndef BASE_BUDGET_H_
#define BASE_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace polaris {

// A limit on how much of something is held at once. Thread-safe.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  // A part of a budget, given back when this is destroyed.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept = default;
    Charge& operator=(Charge&& other) noexcept;
    ~Charge() { ShrinkTo(0); }

    // Gives back all that is above `amount`.
    void ShrinkTo(uint64_t amount);
    // How much of `budget` this charge holds, directly or through a child.
    uint64_t AmountOf(const Budget* budget) const {
      return budget_ && budget_->CountsAgainst(budget) ? amount_ : 0;
    }

   private:
    friend class Budget;
    std::shared_ptr<Budget> budget_;
    uint64_t amount_ = 0;
  };

  // `what` ends the phrase "past the limit of 8 ...". Each charge also counts
  // against `parent`.
  Budget(std::string what, uint64_t limit,
         std::shared_ptr<Budget> parent = nullptr)
      : what_(std::move(what)), parent_(std::move(parent)), limit_(limit) {}

  // How much more of a budget a refused request would have needed.
  struct Shortage {
    // Only to be compared: the budget may be gone.
    const Budget* budget;
    uint64_t amount;
  };

  // Fails with RESOURCE_EXHAUSTED, from which ShortagesOf() reads what lacked.
  absl::StatusOr<Charge> Take(uint64_t amount);

  // The shortages that Take() or NoteShortages() put in `failure`, if any.
  static std::vector<Shortage> ShortagesOf(const absl::Status& failure);
  // For a request that needs several budgets, of which another has refused it:
  // adds to `failure` what this one and its parents lack of `amount`.
  void NoteShortages(uint64_t amount, absl::Status& failure) const;

  // Whether `budget` is this one, or one of its parents.
  bool CountsAgainst(const Budget* budget) const {
    return this == budget || (parent_ && parent_->CountsAgainst(budget));
  }

  // Existing charges stay, even if they exceed the new limit.
  void SetLimit(uint64_t limit) { limit_ = limit; }
  uint64_t used() const { return used_; }

 private:
  absl::Status Add(uint64_t amount);

  const std::string what_;
  const std::shared_ptr<Budget> parent_;
  std::atomic<uint64_t> limit_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace polaris

#endif  // BASE_BUDGET_H_
