#ifndef CLIENT_C_API_RELAY_H_
#define CLIENT_C_API_RELAY_H_

#include "base/rect.h"
#include "polaris/c_api.h"

namespace polaris::c_api {

// Copies rows from a buffer of one daemon to a buffer of another, through a
// bounded amount of this process's memory. The Rects have the offsets. Returns
// when all is done. Failures throw.
void CopyBetweenDaemons(const polaris_location_t& to, Rect to_rows,
                        const polaris_location_t& from, Rect from_rows);

}  // namespace polaris::c_api

#endif  // CLIENT_C_API_RELAY_H_
