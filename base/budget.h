#ifndef BASE_BUDGET_H_
#define BASE_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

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

  absl::StatusOr<Charge> Take(uint64_t amount);

  // What is held stays, even if it is now too much.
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
