#ifndef SERVER_DEVICE_EMULATED_WORKER_STREAMS_FIFO_H_
#define SERVER_DEVICE_EMULATED_WORKER_STREAMS_FIFO_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <utility>

namespace polaris::server::emulated {

// A queue of words between one writing thread and one reading thread, with no
// lock. Every call passes the same size of word. It takes memory only for the
// words that are in it.
class Fifo {
 public:
  Fifo() = default;
  Fifo(const Fifo&) = delete;
  ~Fifo() {
    Chunk* chunk = reader_.chunk != nullptr ? reader_.chunk : first_;
    while (chunk != nullptr)
      ::operator delete(std::exchange(chunk, chunk->next));
  }

  // For any thread.
  uint64_t size() const {
    const uint64_t taken = taken_.load(std::memory_order_acquire);
    return written_.load(std::memory_order_acquire) - taken;
  }

  // For the reader. The other end's count is fetched only when it is needed,
  // since that takes its cache line away.
  bool CanPop() {
    if (reader_.count != reader_.other_count) return true;
    reader_.other_count = written_.load(std::memory_order_acquire);
    return reader_.count != reader_.other_count;
  }
  void Pop(void* word, size_t size) {
    if (reader_.next == reader_.end) {
      Chunk* const used = reader_.chunk;
      reader_.Enter(used != nullptr ? used->next : first_);
      ::operator delete(used);
    }
    CopyWord(word, reader_.next, size);
    reader_.next += size;
    taken_.store(++reader_.count, std::memory_order_release);
  }

  // For the writer.
  bool CanPush(uint64_t capacity) {
    if (writer_.count - writer_.other_count < capacity) return true;
    writer_.other_count = taken_.load(std::memory_order_acquire);
    return writer_.count - writer_.other_count < capacity;
  }
  void Push(const void* word, size_t size) {
    if (writer_.next == writer_.end) AddChunk(size);
    CopyWord(writer_.next, word, size);
    writer_.next += size;
    written_.store(++writer_.count, std::memory_order_release);
  }

 private:
  static constexpr size_t kCacheLine = 64;
  static constexpr size_t kFewestWords = 16;
  static constexpr size_t kLargestChunk = 32 << 10;

  // Its words follow it.
  struct Chunk {
    Chunk* next;
    size_t size;
  };

  struct alignas(kCacheLine) End {
    void Enter(Chunk* entered) {
      chunk = entered;
      next = reinterpret_cast<std::byte*>(chunk + 1);
      end = next + chunk->size;
    }

    Chunk* chunk = nullptr;
    std::byte* next = nullptr;
    std::byte* end = nullptr;
    // How many words this end has moved, and the other when last seen.
    uint64_t count = 0;
    uint64_t other_count = 0;
  };

  static void CopyWord(void* to, const void* from, size_t size) {
    // The compiler makes one instruction of each of the first two.
    if (size == sizeof(uint32_t)) {
      std::memcpy(to, from, sizeof(uint32_t));
    } else if (size == sizeof(uint64_t)) {
      std::memcpy(to, from, sizeof(uint64_t));
    } else {
      std::memcpy(to, from, size);
    }
  }

  void AddChunk(size_t word_size) {
    const size_t words =
        std::min<uint64_t>(std::max<uint64_t>(writer_.count, kFewestWords),
                           kLargestChunk / word_size + 1);
    const size_t size = words * word_size;
    Chunk* const chunk =
        new (::operator new(sizeof(Chunk) + size)) Chunk{nullptr, size};
    (writer_.chunk != nullptr ? writer_.chunk->next : first_) = chunk;
    writer_.Enter(chunk);
  }

  End writer_;
  End reader_;
  alignas(kCacheLine) std::atomic<uint64_t> written_ = 0;
  Chunk* first_ = nullptr;
  alignas(kCacheLine) std::atomic<uint64_t> taken_ = 0;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STREAMS_FIFO_H_
