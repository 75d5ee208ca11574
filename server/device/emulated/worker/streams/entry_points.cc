// The functions of polaris_hls/runtime.h for streams and dataflow regions.
#include <algorithm>
#include <cstdint>

#include "pack/hls/polaris_hls/runtime.h"
#include "server/device/emulated/worker/streams/actor.h"
#include "server/device/emulated/worker/streams/stream.h"

using polaris::server::emulated::Actor;
using polaris::server::emulated::kReadSide;
using polaris::server::emulated::kWriteSide;

polaris_stream* polaris_stream_open(const char* file, int line, size_t depth) {
  polaris_stream& stream = polaris::server::emulated::NewStream();
  stream.file = file;
  stream.line = line;
  stream.capacity = std::max<uint64_t>(stream.capacity, depth);
  stream.creator = &Actor::OfThisThread();
  return &stream;
}

void polaris_stream_close(polaris_stream* stream) {
  Actor::OfThisThread().Close(*stream);
}

void polaris_stream_name(polaris_stream* stream, const char* name) {
  // Another unit may be using the name of one that joins two.
  if (stream->kind == polaris_stream::Kind::kWithinUnit) stream->name = name;
}

void polaris_stream_read(polaris_stream* stream, void* word, size_t size) {
  Actor::OfThisThread().Read(*stream, word, size, __builtin_return_address(0));
}

void polaris_stream_write(polaris_stream* stream, const void* word,
                          size_t size) {
  Actor::OfThisThread().Write(*stream, word, size, __builtin_return_address(0));
}

bool polaris_stream_can_read(polaris_stream* stream) {
  return Actor::OfThisThread().Poll(*stream, kReadSide,
                                    __builtin_return_address(0));
}

bool polaris_stream_can_write(polaris_stream* stream) {
  return Actor::OfThisThread().Poll(*stream, kWriteSide,
                                    __builtin_return_address(0));
}

size_t polaris_stream_size(polaris_stream* stream) {
  return Actor::OfThisThread().SizeOf(*stream, __builtin_return_address(0));
}

size_t polaris_stream_capacity(polaris_stream* stream) {
  return Actor::OfThisThread().IsUnbounded(*stream) ? SIZE_MAX
                                                    : stream->capacity.load();
}

polaris_region* polaris_region_enter() {
  return Actor::OfThisThread().EnterRegion();
}

void polaris_region_leave(polaris_region* region) {
  Actor::OfThisThread().LeaveRegion(region);
}

void polaris_region_next(polaris_region* /*region*/) {
  Actor::OfThisThread().NextStage();
}

void polaris_region_run(polaris_region* region, void (*stage)(void* closure),
                        void* closure) {
  Actor::OfThisThread().RunStage(*region, stage, closure);
}

void polaris_region_join(polaris_region* region) {
  Actor::OfThisThread().JoinStages(*region);
}
