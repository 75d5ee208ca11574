#ifndef VIRTUAL_CARD_REFUSAL_H_
#define VIRTUAL_CARD_REFUSAL_H_

#include <system_error>

namespace polaris::virtual_card {

// Ends a driver call with this errno. The interposed function catches it.
[[noreturn]] inline void Refuse(int error) {
  throw std::system_error(error, std::generic_category());
}

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REFUSAL_H_
