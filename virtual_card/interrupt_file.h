#ifndef VIRTUAL_CARD_INTERRUPT_FILE_H_
#define VIRTUAL_CARD_INTERRUPT_FILE_H_

#include <functional>

namespace polaris::virtual_card {

// Returns a descriptor that works as the driver's for a unit's interrupt.
// Writing an int of 1 or 0 turns the interrupt on or off. When it comes, it
// turns itself off, and an int can be read. Until the descriptor is closed, a
// thread polls `take`, which says whether the unit has interrupted since the
// last call.
int OpenInterruptFile(std::function<bool()> take);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_INTERRUPT_FILE_H_
