#include "server/metrics/metrics_port.h"

#include <prometheus/exposer.h>

#include <exception>
#include <string>
#include <utility>

#include "base/status.h"
#include "server/rpc/listen.h"

namespace polaris::server {
namespace {

// Never destroyed.
prometheus::Exposer* exposer = nullptr;

absl::StatusOr<Address> FirstIpv4(const Address& address) {
  ASSIGN_OR_RETURN(const std::vector<SocketName> names, address.Resolve());
  for (const SocketName& name : names) {
    if (name.family() != AF_INET) continue;
    return Address{"", name.Host(), address.port};
  }
  return Invalid(address.ToString(),
                 " is not IPv4, which is all that metrics are served on; use "
                 "an address such as 0.0.0.0 or 127.0.0.1");
}

}  // namespace

absl::StatusOr<std::shared_ptr<MetricsPort>> MetricsPort::Start(Address address,
                                                                Source source) {
  ASSIGN_OR_RETURN(const Address ipv4, FirstIpv4(address));
  try {
    // A connection that says nothing keeps a thread until the timeout.
    exposer = new prometheus::Exposer(std::vector<std::string>{
        "listening_ports", ipv4.ToString(), "num_threads", "8",
        "request_timeout_ms", "1000"});
  } catch (const std::exception& error) {
    // CivetWeb does not say why.
    RETURN_IF_ERROR(Listener::Bind(ipv4, {}, absl::OkStatus()).status());
    return Invalid("cannot listen on ", ipv4.ToString(), ": ", error.what());
  }
  address.port = exposer->GetListeningPorts().at(0);
  std::shared_ptr<MetricsPort> port(
      new MetricsPort(std::move(address), std::move(source)));
  exposer->RegisterCollectable(port);
  return port;
}

void MetricsPort::Stop() {
  MutexLock lock(mutex_);
  source_ = nullptr;
}

std::vector<prometheus::MetricFamily> MetricsPort::Collect() const {
  MutexLock lock(mutex_);
  if (!source_) return {};
  return source_();
}

}  // namespace polaris::server
