#ifndef VIRTUAL_CARD_REGISTER_WINDOW_H_
#define VIRTUAL_CARD_REGISTER_WINDOW_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace polaris::virtual_card {

// What XRT gets when it maps registers. XRT loads and stores them inside its
// own library, where no function can be replaced. So the pages lie past the end
// of an empty file, and a handler of SIGBUS does what each instruction meant.
// Any other SIGBUS goes to the handler that was there before.
class RegisterWindow {
 public:
  // Stores `value` at the offset, or if there is none, returns what is there.
  // It runs on the thread that made the access, and must not throw.
  using Access =
      std::function<uint32_t(uint64_t offset, std::optional<uint32_t> value)>;

  // Refuses if it cannot map the pages.
  RegisterWindow(uint64_t size, Access access);
  RegisterWindow(const RegisterWindow&) = delete;
  // Leaves the pages for XRT to unmap.
  ~RegisterWindow();

  void* start() const { return start_; }

 private:
  const std::shared_ptr<const Access> access_;
  void* start_ = nullptr;
};

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REGISTER_WINDOW_H_
