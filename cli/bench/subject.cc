#include "cli/bench/subject.h"

#include <vector>

namespace polaris::bench {
namespace {

class Ours final : public Subject {
 public:
  Ours(const Device& device, size_t size)
      : buffer_(device.Malloc(size)), queue_(device.CreateQueue()) {}

  void Write(std::span<const std::byte> bytes, bool wait) override {
    if (wait) return queue_.Write(buffer_, bytes.data(), bytes.size());
    queue_.WriteAsync(buffer_, bytes.data(), bytes.size());
  }
  void Launch(bool wait) override {
    if (wait) {
      queue_.Run("krnl_arrayAdd", arguments_);
    } else {
      queue_.RunAsync("krnl_arrayAdd", arguments_);
    }
  }
  void Read(std::span<std::byte> bytes) override {
    queue_.Read(bytes.data(), buffer_, bytes.size());
  }
  void WriteRows(const std::byte* host, size_t rows) override {
    queue_.Write2D(buffer_, kPitch, host, kPitch, kRowBytes, rows);
  }
  void ReadRows(std::byte* host, size_t rows) override {
    queue_.Read2D(host, kPitch, buffer_, kPitch, kRowBytes, rows);
  }
  void Finish() override { queue_.Finish(); }

 private:
  const Buffer buffer_;
  // An OpenCL kernel keeps its arguments from one launch to the next, too.
  const std::vector<Argument> arguments_ = {buffer_, buffer_, buffer_,
                                            kIntegers};
  Queue queue_;
};

}  // namespace

std::unique_ptr<Subject> OurSubject(const Device& device, size_t buffer_size) {
  return std::make_unique<Ours>(device, buffer_size);
}

}  // namespace polaris::bench
