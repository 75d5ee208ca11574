// A daemon and a counter for the tests of queues.
#ifndef TESTS_PIPELINE_QUEUE_FIXTURE_H_
#define TESTS_PIPELINE_QUEUE_FIXTURE_H_

#include <string>

#include "tests/pipeline/fixture.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {

class QueueTest : public testing::Test {
 protected:
  static Device Open(const std::string& server = "") {
    return Client({server, kLongLease}).OpenDevice();
  }
  static int IntAt(Queue& queue, Location from) {
    int value = -1;
    queue.Read(&value, from, sizeof(value));
    return value;
  }
  // A count, and then a 1.
  static Buffer Counter(const Device& device) {
    Buffer buffer = device.Malloc(8);
    const int one = 1;
    device.CreateQueue().Write(buffer.At(4), &one, sizeof(one));
    return buffer;
  }
  static Event Count(Queue& queue, const Buffer& counter) {
    return queue.RunAsync("krnl_arrayAdd",
                          {counter, counter.At(4), counter, 1});
  }

  Daemon daemon_{{"--log_level=error", "--session_grace=2s"}};
};

}  // namespace polaris

#endif  // TESTS_PIPELINE_QUEUE_FIXTURE_H_
