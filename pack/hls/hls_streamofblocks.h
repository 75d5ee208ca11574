// hls::stream_of_blocks: a stream of arrays, which are used in place.
#ifndef X_HLS_STREAMOFBLOCKS_H
#define X_HLS_STREAMOFBLOCKS_H

#include <memory>

#include "hls_stream.h"

namespace hls {

template <typename Block, int DEPTH = 2>
class stream_of_blocks;

// The stream owns the blocks that are in it.
template <typename Block>
class stream_of_blocks<Block, 2> {
 public:
  stream_of_blocks(int /*depth*/ = 2, const char* name = nullptr,
                   const char* file = __builtin_FILE(),
                   int line = __builtin_LINE())
      : blocks_(name, file, line) {}

  POLARIS_HLS_INLINE bool empty() const { return blocks_.empty(); }
  POLARIS_HLS_INLINE bool full() const { return blocks_.full(); }

 private:
  template <typename>
  friend class read_lock;
  template <typename>
  friend class write_lock;

  struct Holder {
    Block block;
  };

  stream<Holder*> blocks_;
};

template <typename Block, int DEPTH>
class stream_of_blocks : public stream_of_blocks<Block, 2> {
 public:
  stream_of_blocks(const char* file = __builtin_FILE(),
                   int line = __builtin_LINE())
      : stream_of_blocks<Block, 2>(DEPTH, nullptr, file, line) {}
};

// Takes the next block, for as long as it lives.
template <typename Block>
class read_lock {
 public:
  POLARIS_HLS_INLINE read_lock(stream_of_blocks<Block>& blocks)
      : holder_(blocks.blocks_.read()) {}

  operator Block&() { return holder_->block; }
  Block& operator=(const Block& value) { return holder_->block = value; }

 private:
  const std::unique_ptr<typename stream_of_blocks<Block>::Holder> holder_;
};

// A new block, which enters the stream when this is destroyed.
template <typename Block>
class write_lock {
 public:
  write_lock(stream_of_blocks<Block>& blocks)
      : blocks_(blocks), holder_(new Holder()) {}
  POLARIS_HLS_INLINE ~write_lock() noexcept(false) {
    blocks_.blocks_.write(holder_);
  }
  write_lock(const write_lock&) = delete;

  operator Block&() { return holder_->block; }
  Block& operator=(const Block& value) { return holder_->block = value; }

 private:
  using Holder = typename stream_of_blocks<Block>::Holder;

  stream_of_blocks<Block>& blocks_;
  Holder* const holder_;
};

}  // namespace hls

#endif  // X_HLS_STREAMOFBLOCKS_H
