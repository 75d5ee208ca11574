#include "client/compat/copy.h"

#include "client/compat/report.h"

namespace polaris::compat {

void Copy2D(Operation& operation, PolarisMemcpyKind kind, void* dest,
            size_t dest_pitch, const void* src, size_t src_pitch, size_t width,
            size_t height) {
  if (kind != POLARIS_DEVICE_TO_HOST && kind != POLARIS_HOST_TO_DEVICE &&
      kind != POLARIS_DEVICE_TO_DEVICE) {
    Refuse(static_cast<int>(kind), " is not a PolarisMemcpyKind");
  }
  if (width == 0 || height == 0) return;
  const auto destination = [&] {
    return operation.Output("dest", dest, Extent(width, height, dest_pitch));
  };
  const auto source = [&] {
    return operation.Input("src", src, Extent(width, height, src_pitch));
  };
  if (kind == POLARIS_HOST_TO_DEVICE) {
    Runtime::Get().CheckOnHost("src", src);
    operation.Defer([&, to = destination()](polaris_queue_t* queue, int mode,
                                            polaris_event_t** event) {
      return polaris_queue_write_2d(queue, to.c_value(), dest_pitch, src,
                                    src_pitch, width, height, mode, event);
    });
  } else if (kind == POLARIS_DEVICE_TO_HOST) {
    Runtime::Get().CheckOnHost("dest", dest);
    operation.Run([&, from = source()](Queue& queue) {
      queue.Read2D(dest, dest_pitch, from, src_pitch, width, height);
    });
  } else {
    operation.AllowOtherDaemons();
    operation.Defer(
        [&, to = destination(), from = source()](
            polaris_queue_t* queue, int mode, polaris_event_t** event) {
          return polaris_queue_copy_2d(queue, to.c_value(), dest_pitch,
                                       from.c_value(), src_pitch, width, height,
                                       mode, event);
        });
  }
}

}  // namespace polaris::compat
