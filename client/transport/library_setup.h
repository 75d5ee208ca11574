#ifndef CLIENT_TRANSPORT_LIBRARY_SETUP_H_
#define CLIENT_TRANSPORT_LIBRARY_SETUP_H_

namespace polaris::internal {

// Prepares gRPC for a channel, and with `tls` OpenSSL too. Thread-safe.
void SetUpLibraries(bool tls);

}  // namespace polaris::internal

#endif  // CLIENT_TRANSPORT_LIBRARY_SETUP_H_
