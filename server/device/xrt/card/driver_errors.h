// XRT often drops the errno of the driver's refusal: for an allocation, and
// from 2.15 on for a load. So polaris-card defines ioctl(), and keeps it.
#ifndef SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_
#define SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_

namespace polaris::server::xrt_backend {

// Returns the errno of the first driver call of this thread that has failed
// since the last call of this function, or 0.
int TakeDriverError();

}  // namespace polaris::server::xrt_backend

#endif  // SERVER_DEVICE_XRT_CARD_DRIVER_ERRORS_H_
