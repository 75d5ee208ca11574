#ifndef SERVER_SESSION_BUDGET_H_
#define SERVER_SESSION_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace polaris::server {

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
  Budget(const char* what, uint64_t limit,
         std::shared_ptr<Budget> parent = nullptr)
      : what_(what), limit_(limit), parent_(std::move(parent)) {}

  absl::StatusOr<Charge> Take(uint64_t amount);

 private:
  absl::Status Add(uint64_t amount);

  const char* const what_;
  const uint64_t limit_;
  const std::shared_ptr<Budget> parent_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace polaris::server

#endif  // SERVER_SESSION_BUDGET_H_
