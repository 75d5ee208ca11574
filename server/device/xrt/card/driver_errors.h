// XRT often drops the errno of the driver's refusal: for an allocation, and
// from 2.15 on for a load. From 2.16 on, it even reports a refused DMA or copy
// as done. So polaris-card defines ioctl(), and keeps the errno.
#ifndef SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_
#define SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_

namespace polaris::server::xrt_backend {

// Returns the errno of the first driver call of this thread that has failed
// since the last call of this function, or 0.
int TakeDriverError();

// Throws std::system_error if there is such an errno, and leaves it to be
// taken. Call it after each function of XRT whose driver calls must all
// succeed.
void ThrowIfDriverRefused();

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_
