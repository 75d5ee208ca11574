#include "server/rpc/socket_owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "absl/cleanup/cleanup.h"

namespace polaris::server {
namespace {

// Both ends of a connection are of one family, with IPv4 mapped into IPv6.
union IpName {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

void PutEnd(const IpName& name, __be16& port, __be32 (&address)[4]) {
  port = name.v4.sin_port;
  if (name.any.sa_family == AF_INET) {
    address[0] = name.v4.sin_addr.s_addr;
  } else {
    std::memcpy(address, &name.v6.sin6_addr, sizeof address);
  }
}

// Asks Linux for the TCP socket that is bound to `from` and connected to `to`.
std::optional<uid_t> OwnerOfTcpSocket(const IpName& from, const IpName& to) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = from.any.sa_family;
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = question.body.id;
  PutEnd(from, id.idiag_sport, id.idiag_src);
  PutEnd(to, id.idiag_dport, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  const int netlink =
      socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (netlink < 0) return std::nullopt;
  const absl::Cleanup close_netlink = [netlink] { close(netlink); };
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  if (send(netlink, &question, sizeof question, 0) < 0 ||
      recv(netlink, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // A socket that has been closed has no inode, and may show as root's. With no
  // connected socket, Linux answers with one that listens on that port.
  if (answer.body.idiag_inode == 0 ||
      answer.body.id.idiag_dport != id.idiag_dport) {
    return std::nullopt;
  }
  return answer.body.idiag_uid;
}

}  // namespace

std::optional<uid_t> UserAtFarEnd(int connection) {
  IpName near{};
  IpName far{};
  socklen_t size = sizeof near;
  if (getsockname(connection, &near.any, &size) != 0) return std::nullopt;
  if (near.any.sa_family == AF_UNIX) {
    ucred credentials{};
    size = sizeof credentials;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &credentials, &size) !=
        0) {
      return std::nullopt;
    }
    return credentials.uid;
  }
  size = sizeof far;
  if (getpeername(connection, &far.any, &size) != 0) return std::nullopt;
  return OwnerOfTcpSocket(far, near);
}

}  // namespace polaris::server
