// polaris.h: allocating, copying and filling.
#include <cstdint>

#include "client/compat/copy.h"
#include "client/compat/report.h"

namespace {

using polaris::Location;
using polaris::compat::BlockKind;
using polaris::compat::Extent;
using polaris::compat::Guard;
using polaris::compat::Operation;
using polaris::compat::Refuse;
using polaris::compat::Runtime;

PolarisStatus Allocate(const char* function, PolarisContext* ctxt,
                       BlockKind kind, size_t size, void** ptr) {
  return Guard(function, [&] {
    if (ptr == nullptr) Refuse("ptr is null");
    *ptr = nullptr;
    Runtime& runtime = Runtime::Get();
    *ptr = runtime.Allocate(*runtime.FindContext(ctxt), ctxt, kind, size);
  });
}

PolarisStatus Free(const char* function, PolarisContext* ctxt, BlockKind kind,
                   void* ptr) {
  return Guard(function, [&] {
    if (ctxt == nullptr) Refuse("the context is null");
    Runtime::Get().Free(ctxt, kind, ptr);
  });
}

}  // namespace

PolarisStatus polaris_malloc(PolarisContext* ctxt, size_t size, void** ptr) {
  return Allocate(__func__, ctxt, BlockKind::kDevice, size, ptr);
}

PolarisStatus polaris_free(PolarisContext* ctxt, void* ptr) {
  return Free(__func__, ctxt, BlockKind::kDevice, ptr);
}

PolarisStatus polaris_malloc_host(PolarisContext* ctxt, size_t size,
                                  void** ptr) {
  return Allocate(__func__, ctxt, BlockKind::kHost, size, ptr);
}

PolarisStatus polaris_free_host(PolarisContext* ctxt, void* ptr) {
  return Free(__func__, ctxt, BlockKind::kHost, ptr);
}

PolarisStatus polaris_memcpy(PolarisContext* ctxt, PolarisMemcpyKind kind,
                             void* dest, const void* src, size_t size) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    Copy(operation, kind, dest, src, size);
  });
}

PolarisStatus polaris_memset(PolarisContext* ctxt, void* ptr, size_t size) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    if (size == 0) return;
    const Location to = operation.Output("ptr", ptr, size);
    operation.Defer(
        [&](polaris_queue_t* queue, int mode, polaris_event_t** event) {
          return polaris_queue_fill(queue, to.c_value(), 0, size, mode, event);
        });
  });
}

PolarisStatus polaris_memcpy_2d(PolarisContext* ctxt, PolarisMemcpyKind kind,
                                int m, int n, void* dest, int stride_dest,
                                const void* src, int stride_src) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    if (m <= 0 || n < 0) Refuse("cannot copy ", m, " rows of ", n, " bytes");
    if (stride_dest < n || stride_src < n) {
      Refuse("the strides, ", stride_dest, " and ", stride_src,
             ", must both be at least n, which is ", n);
    }
    Copy2D(operation, kind, dest, stride_dest, src, stride_src, n, m);
  });
}

PolarisStatus polaris_batch_memcpy(PolarisContext* ctxt, int count,
                                   size_t length, void* dest, size_t dest_step,
                                   size_t dest_padding, const void* src,
                                   size_t src_step, size_t src_padding) {
  return Guard(__func__, [&] {
    Operation operation(ctxt);
    if (count < 0) Refuse("count is ", count, ", but cannot be negative");
    if (count == 0 || length == 0) return;
    if (count == 1) dest_step = src_step = length;
    if (dest_step < length) {
      Refuse("blocks of ", length, " bytes would overwrite each other with a ",
             "dest_step of ", dest_step);
    }
    const Operation::Bytes src_size =
        Extent(length, count, src_step) + src_padding;
    const Location to = operation.Output(
        "dest", dest, Extent(length, count, dest_step) + dest_padding);
    if (src_step >= length) {
      const Location from = operation.Input("src", src, src_size);
      return operation.Defer([&](polaris_queue_t* queue, int mode,
                                 polaris_event_t** event) {
        return polaris_queue_copy_2d(queue, (to + dest_padding).c_value(),
                                     dest_step, (from + src_padding).c_value(),
                                     src_step, length, count, mode, event);
      });
    }
    // Source blocks that overlap, as in a broadcast or a sliding window, are
    // not rows to Memcpy2D. The kernel takes them, from pointers to whole
    // words.
    const size_t dest_skew = reinterpret_cast<uintptr_t>(dest) % 4;
    const size_t src_skew = reinterpret_cast<uintptr_t>(src) % 4;
    const Location dest_word = operation.Input(
        "dest", static_cast<char*>(dest) - dest_skew, /*size=*/0);
    const Location src_word = operation.StableInput(
        "src", static_cast<const char*>(src) - src_skew, src_skew + src_size);
    const auto bytes = polaris::compat::BytesOf<uint64_t>;
    operation.Launch("krnl_copy2d",
                     {src_word, dest_word, bytes(src_skew + src_padding),
                      bytes(dest_skew + dest_padding), bytes(src_step),
                      bytes(dest_step), bytes(length), bytes(count)},
                     /*checked=*/true);
  });
}
