// The daemon's metrics, which docs/reference/monitoring.md lists.
#ifndef SERVER_METRICS_COLLECT_H_
#define SERVER_METRICS_COLLECT_H_

#include <prometheus/metric_family.h>

#include <vector>

#include "server/inventory/inventory.h"
#include "server/rpc/server.h"

namespace polaris::server {

// Reads the meters as they are now. It waits for no device. No label's value is
// of a client's choosing.
std::vector<prometheus::MetricFamily> CollectMetrics(
    Server& server, const Inventory& inventory);

}  // namespace polaris::server

#endif  // SERVER_METRICS_COLLECT_H_
