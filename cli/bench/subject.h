#ifndef CLI_BENCH_SUBJECT_H_
#define CLI_BENCH_SUBJECT_H_

#include <cstddef>
#include <memory>
#include <span>

#include "cli/bench/plan.h"
#include "polaris/client.h"

namespace polaris::bench {

// A remote device under measurement, ours or a peer's, with one buffer and one
// queue. Failures throw.
class Subject {
 public:
  // The 2D copies leave a gap as wide as a row, on both sides.
  static constexpr size_t kRowBytes = 256;
  static constexpr size_t kPitch = 2 * kRowBytes;

  virtual ~Subject() = default;

  // Unless told to wait, these only queue their work.
  virtual void Write(std::span<const std::byte> bytes, bool wait) = 0;
  virtual void Launch(bool wait) = 0;

  virtual void Read(std::span<std::byte> bytes) = 0;
  virtual void WriteRows(const std::byte* host, size_t rows) = 0;
  virtual void ReadRows(std::byte* host, size_t rows) = 0;
  virtual void Finish() = 0;
};

std::unique_ptr<Subject> OurSubject(const Device& device, size_t buffer_size);

}  // namespace polaris::bench

#endif  // CLI_BENCH_SUBJECT_H_
