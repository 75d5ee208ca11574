// hls::stream, for packed kernels and for hosts.
//
// The guards of these headers are those of AMD's, which then stay out if one of
// AMD's other headers includes them.
#ifndef X_HLS_STREAM_SIM_H
#define X_HLS_STREAM_SIM_H

// Sources count on getting these from this header.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <limits>
#include <mutex>
#include <queue>
#include <sstream>
#include <string>
#include <thread>
#include <typeinfo>
#include <unordered_map>

#ifdef POLARIS_KERNEL
#include "polaris_hls/regions.h"
#else
#include "polaris_hls/host_runtime.h"
#endif

// The worker names a waiting kernel's line by its return address.
#define POLARIS_HLS_INLINE inline __attribute__((__always_inline__))

namespace hls {

template <typename T, int DEPTH = 0>
class stream;

// It is just a handle, so the address of a handle is also a reference to one.
template <typename T>
class stream<T, 0> {
 public:
  using value_type = T;

  stream(const char* name = nullptr, const char* file = __builtin_FILE(),
         int line = __builtin_LINE(), size_t depth = 0)
      : handle_(polaris_stream_open(file, line, depth)) {
    if (name != nullptr) set_name(name);
  }
  stream(const std::string& name) : stream(name.c_str()) {}
  ~stream() { polaris_stream_close(handle_); }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;

  POLARIS_HLS_INLINE T read() {
    T word;
    polaris_stream_read(handle_, (void*)__builtin_addressof(word), sizeof(T));
    return word;
  }
  POLARIS_HLS_INLINE void read(T& word) { word = read(); }
  POLARIS_HLS_INLINE void operator>>(T& word) { word = read(); }

  POLARIS_HLS_INLINE void write(const T& word) {
    // If `word` is out of bounds, it is the kernel's own code that touches it.
    char bytes[sizeof(T)];
    __builtin_memcpy(bytes, (const void*)__builtin_addressof(word), sizeof(T));
    polaris_stream_write(handle_, bytes, sizeof(T));
  }
  POLARIS_HLS_INLINE void operator<<(const T& word) { write(word); }

  POLARIS_HLS_INLINE bool read_nb(T& word) {
    if (empty()) return false;
    word = read();
    return true;
  }
  POLARIS_HLS_INLINE bool write_nb(const T& word) {
    if (full()) return false;
    write(word);
    return true;
  }

  // The flag only orders accesses in hardware.
  POLARIS_HLS_INLINE bool read_dep(T& word, bool flag) {
    word = read();
    return flag;
  }
  POLARIS_HLS_INLINE bool write_dep(const T& word, bool flag) {
    write(word);
    return flag;
  }

  POLARIS_HLS_INLINE bool empty() const {
    return !polaris_stream_can_read(handle_);
  }
  POLARIS_HLS_INLINE bool full() const {
    return !polaris_stream_can_write(handle_);
  }
  POLARIS_HLS_INLINE size_t size() const {
    return polaris_stream_size(handle_);
  }
  size_t capacity() const { return polaris_stream_capacity(handle_); }

  void set_name(const char* name) { polaris_stream_name(handle_, name); }

 private:
  polaris_stream* const handle_;
};

template <typename T, int DEPTH>
class stream : public stream<T, 0> {
 public:
  stream(const char* name = nullptr, const char* file = __builtin_FILE(),
         int line = __builtin_LINE())
      : stream<T, 0>(name, file, line, DEPTH) {}
};

}  // namespace hls

// For the code that the packer adds to a kernel.
namespace polaris_hls {

template <typename T>
bool NameStreams(hls::stream<T>& stream, const std::string& name) {
  stream.set_name(name.c_str());
  return true;
}

template <typename Element, size_t kCount>
bool NameStreams(Element (&streams)[kCount], const std::string& name) {
  for (size_t i = 0; i < kCount; ++i) {
    NameStreams(streams[i], name + "[" + std::to_string(i) + "]");
  }
  return true;
}

// The packer changes nothing before this.
struct StreamsAreDeclared;

}  // namespace polaris_hls

#endif  // X_HLS_STREAM_SIM_H
