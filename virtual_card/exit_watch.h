// At exit, libpolaris waits for the launches of its session. On a card a
// program can give up on a kernel and exit, so here it waits only briefly.
#ifndef VIRTUAL_CARD_EXIT_WATCH_H_
#define VIRTUAL_CARD_EXIT_WATCH_H_

#include <memory>
#include <string>

namespace polaris::virtual_card {

// Counts a launch of `kernel` as running until the result is destroyed.
// Thread-safe.
std::shared_ptr<const void> TrackLaunch(const std::string& kernel);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_EXIT_WATCH_H_
