// The virtual cards of this process, and its descriptors of them. Thread-safe.
#ifndef VIRTUAL_CARD_DRIVER_H_
#define VIRTUAL_CARD_DRIVER_H_

#include <memory>

#include "virtual_card/client.h"

namespace polaris::virtual_card {

// Returns a descriptor, or throws a std::system_error.
int OpenClient(const char* folder, int card);

// Null for any other descriptor, in which case these two take no lock.
std::shared_ptr<Client> FindClient(int descriptor);
void ForgetClient(int descriptor);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_DRIVER_H_
