// hls::directio, within one kernel or a host. No host can reach such a port of
// a packed kernel, since that takes register access.
#ifndef X_HLS_DIRECTIO_SIM_H
#define X_HLS_DIRECTIO_SIM_H

#include "hls_stream.h"

namespace hls {

enum class mode : int { hs = 0, vld = 1, ack = 2, none = 3 };

template <typename T, int MODE = static_cast<int>(mode::hs)>
class directio : public stream<T> {
 public:
  using stream<T>::stream;

  POLARIS_HLS_INLINE bool valid() const { return !this->empty(); }
  POLARIS_HLS_INLINE bool ready() const { return !this->full(); }
};

template <typename T>
using ap_hs = directio<T, static_cast<int>(mode::hs)>;
template <typename T>
using ap_vld = directio<T, static_cast<int>(mode::vld)>;
template <typename T>
using ap_ack = directio<T, static_cast<int>(mode::ack)>;
template <typename T>
using ap_none = directio<T, static_cast<int>(mode::none)>;

}  // namespace hls

#endif  // X_HLS_DIRECTIO_SIM_H
