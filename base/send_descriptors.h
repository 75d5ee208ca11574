#ifndef BASE_SEND_DESCRIPTORS_H_
#define BASE_SEND_DESCRIPTORS_H_

#include <sys/socket.h>

#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace polaris {

// Sends `bytes` and copies of `files` as one message on a Unix packet socket.
// Neither may be empty. Never waits or raises SIGPIPE. Sets errno if it fails.
inline bool SendWithDescriptors(int socket, std::string_view bytes,
                                std::span<const int> files) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  std::vector<char> control(CMSG_SPACE(files.size_bytes()));
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* const rights = reinterpret_cast<cmsghdr*>(control.data());
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(files.size_bytes());
  std::memcpy(CMSG_DATA(rights), files.data(), files.size_bytes());
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

}  // namespace polaris

#endif  // BASE_SEND_DESCRIPTORS_H_
