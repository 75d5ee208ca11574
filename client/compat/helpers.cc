// The arrays of polaris/c_api.h, on the default context.
#include <cstring>
#include <vector>

#include "client/boundary/errors.h"
#include "client/boundary/process.h"
#include "client/compat/copy.h"
#include "client/compat/report.h"

namespace {

using polaris::Location;
using polaris::Queue;
using polaris::c_api::Catch;
using polaris::c_api::Create;
using polaris::compat::BlockKind;
using polaris::compat::Operation;
using polaris::compat::Refuse;
using polaris::compat::Runtime;

size_t SizeOf(size_t count, size_t element_size = sizeof(float)) {
  size_t size = 0;
  if (__builtin_mul_overflow(count, element_size, &size)) {
    Refuse(count, " elements of ", element_size, " bytes are too many");
  }
  return size;
}

BlockKind KindOf(int memory) {
  if (memory == POLARIS_MEMORY_DEVICE) return BlockKind::kDevice;
  if (memory == POLARIS_MEMORY_HOST) return BlockKind::kHost;
  if (memory == POLARIS_MEMORY_MAPPED) return BlockKind::kMapped;
  Refuse("the library has no memory of kind ", memory);
}

void CopyBytes(PolarisMemcpyKind kind, void* dest, const void* src,
               size_t size) {
  Operation operation(Runtime::Get().DefaultContext());
  Copy(operation, kind, dest, src, size);
}

void CopyOnHost(void* to, const void* from, size_t size, bool from_mapped) {
  if (from == nullptr || to == nullptr) Refuse("a host pointer is null");
  Runtime::Get().CheckOnHost("begin", from);
  Runtime::Get().CheckOnHost("dst", to);
  if (from_mapped && Runtime::Get().IsInDoubt(from)) {
    // This throws if the data is lost, rather than hand out older bytes.
    Operation operation(Runtime::Get().DefaultContext());
    operation.Input("begin", from, size);
    operation.Run([](Queue&) {});
  }
  std::memmove(to, from, size);
}

void CheckHostRows(const float* const* rows, size_t count) {
  if (rows == nullptr) Refuse("the array of host rows is null");
  Runtime& runtime = Runtime::Get();
  runtime.CheckOnHost("the array of rows", rows);
  for (size_t i = 0; i < count; ++i) {
    if (rows[i] == nullptr) Refuse("host row ", i, " is null");
    runtime.CheckOnHost("a row", rows[i]);
  }
}

}  // namespace

polaris_error_t* polaris_array_create(int memory, size_t count,
                                      size_t element_size, void** array) {
  return Create(array, [&] {
    Runtime& runtime = Runtime::Get();
    return runtime.Allocate(*runtime.DefaultContext(), nullptr, KindOf(memory),
                            SizeOf(count, element_size));
  });
}

void polaris_array_destroy(int memory, void* array) {
  // Static destructors still run then, which is no mistake.
  if (polaris::internal::Unusable()) return;
  polaris::compat::Guard("polaris: free", [&] {
    Runtime::Get().Free(nullptr, KindOf(memory), array);
  });
}

polaris_error_t* polaris_array_copy(int to_memory, void* to, int from_memory,
                                    const void* from, size_t count,
                                    size_t element_size) {
  return Catch([&] {
    for (const int memory : {to_memory, from_memory}) {
      if (memory != POLARIS_MEMORY_HEAP) KindOf(memory);
    }
    const size_t size = SizeOf(count, element_size);
    const bool to_device = to_memory == POLARIS_MEMORY_DEVICE;
    if (from_memory == POLARIS_MEMORY_DEVICE) {
      CopyBytes(to_device ? POLARIS_DEVICE_TO_DEVICE : POLARIS_DEVICE_TO_HOST,
                to, from, size);
    } else if (to_device) {
      CopyBytes(POLARIS_HOST_TO_DEVICE, to, from, size);
    } else if (size > 0) {
      CopyOnHost(to, from, size, from_memory == POLARIS_MEMORY_MAPPED);
    }
  });
}

polaris_error_t* polaris_array_write_rows(float* to, const float* const* from,
                                          size_t rows, size_t columns) {
  return Catch([&] {
    Operation operation(Runtime::Get().DefaultContext());
    if (rows == 0 || columns == 0) return;
    const size_t width = SizeOf(columns);
    const Location place = operation.Output("dest", to, SizeOf(rows, width));
    CheckHostRows(from, rows);
    const std::vector<const void*> pointers(from, from + rows);
    operation.Defer(
        [&](polaris_queue_t* queue, int mode, polaris_event_t** event) {
          return polaris_queue_write_rows(queue, place.c_value(), width,
                                          pointers.data(), width, rows, mode,
                                          event);
        });
  });
}

polaris_error_t* polaris_array_read_rows(float* const* to, const float* from,
                                         size_t rows, size_t columns) {
  return Catch([&] {
    Operation operation(Runtime::Get().DefaultContext());
    if (rows == 0 || columns == 0) return;
    const size_t width = SizeOf(columns);
    const Location place = operation.Input("src", from, SizeOf(rows, width));
    CheckHostRows(to, rows);
    const std::vector<void*> pointers(to, to + rows);
    operation.Run([&](Queue& queue) {
      queue.ReadRows(pointers.data(), place, width, width, rows);
    });
  });
}
