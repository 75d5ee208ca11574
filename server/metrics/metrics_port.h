#ifndef SERVER_METRICS_METRICS_PORT_H_
#define SERVER_METRICS_METRICS_PORT_H_

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/mutex.h"

namespace polaris::server {

// Serves /metrics over plain HTTP, to anyone. Its threads and connections are
// few and its own, so a crowd here can hold up scrapes, but nothing else.
//
// A process has at most one. The port stays open until the process ends, since
// CivetWeb, the web server inside prometheus-cpp, takes two seconds to stop.
class MetricsPort final : public prometheus::Collectable {
 public:
  // Called for each scrape, on one of the port's threads.
  using Source = std::function<std::vector<prometheus::MetricFamily>()>;

  // `address` is a host and a port.
  static absl::StatusOr<std::shared_ptr<MetricsPort>> Start(Address address,
                                                            Source source);
  // Waits for a call of the source. There are no more after that.
  void Stop();

  // With the real port, if port 0 was asked for.
  const Address& address() const { return address_; }

 private:
  MetricsPort(Address address, Source source)
      : address_(std::move(address)), source_(std::move(source)) {}

  std::vector<prometheus::MetricFamily> Collect() const override;

  const Address address_;
  mutable Mutex mutex_;
  Source source_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace polaris::server

#endif  // SERVER_METRICS_METRICS_PORT_H_
