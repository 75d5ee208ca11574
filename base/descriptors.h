// File descriptors, and passing them to other processes.
#ifndef BASE_DESCRIPTORS_H_
#define BASE_DESCRIPTORS_H_

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace polaris {

// Owns a file descriptor, or is empty.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// Unlike absl::ErrnoToStatus, never UNAVAILABLE, which means a lost device.
inline absl::Status CouldNot(absl::string_view action, int error = errno) {
  return absl::InternalError(
      absl::StrCat("cannot ", action, ": ", std::strerror(error)));
}

// If stdin, stdout or stderr is closed, the next socket or memfd would get its
// number, and printed text would land in it. This takes those numbers first.
inline void OccupyStandardDescriptors() {
  int descriptor = 0;
  while (descriptor >= 0 && descriptor <= STDERR_FILENO) {
    descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
  if (descriptor >= 0) close(descriptor);
}

// Sends `bytes`, which must not be empty, and copies of `files` as one message
// on a Unix packet socket. Never waits or raises SIGPIPE. Sets errno if it
// fails.
inline bool SendWithDescriptors(int socket, std::string_view bytes,
                                std::span<const int> files = {}) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  std::vector<char> control;
  if (!files.empty()) {
    control.resize(CMSG_SPACE(files.size_bytes()));
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const rights = reinterpret_cast<cmsghdr*>(control.data());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(files.size_bytes());
    std::memcpy(CMSG_DATA(rights), files.data(), files.size_bytes());
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

struct ReceivedMessage {
  // As recv() returns it.
  ssize_t size = 0;
  std::vector<Descriptor> files;
  // More descriptors were sent than this process could take.
  bool lost_files = false;
};

// Receives one message, with up to `kMostFiles` descriptors or slightly more.
template <size_t kMostFiles>
ReceivedMessage ReceiveWithDescriptors(int socket, void* bytes, size_t room) {
  iovec data{bytes, room};
  alignas(cmsghdr) char control[CMSG_SPACE(kMostFiles * sizeof(int))];
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof(control);
  ReceivedMessage received;
  received.size =
      TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (received.size < 0) return received;
  received.lost_files = (message.msg_flags & MSG_CTRUNC) != 0;
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message);
  if (rights == nullptr || rights->cmsg_level != SOL_SOCKET ||
      rights->cmsg_type != SCM_RIGHTS) {
    return received;
  }
  for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int number = 0;
    std::memcpy(&number, CMSG_DATA(rights) + at, sizeof(number));
    received.files.emplace_back(number);
  }
  return received;
}

}  // namespace polaris

#endif  // BASE_DESCRIPTORS_H_
