#include "server/device/emulated/staging_area.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "server/device/emulated/bank.h"
#include "xclbin/packed.h"

namespace polaris::server::emulated {
namespace {

// A page of bytes that are never 0 or 0xff. Those of two regions differ at each
// place, so copying past the end of one buffer to past the end of another
// shows.
const std::byte* Canary(size_t region) {
  constexpr size_t kPeriod = 113;
  static constexpr auto kBytes = [] {
    std::array<std::byte, kPageSize + kPeriod> bytes{};
    for (size_t i = 0; i < bytes.size(); ++i) {
      bytes[i] = static_cast<std::byte>(0x81 + i * 37 % kPeriod);
    }
    return bytes;
  }();
  return &kBytes[region % kPeriod];
}

void CopyChanges(std::byte* to, const std::byte* now,
                 const std::vector<std::byte>& before) {
  constexpr size_t kRun = 256;
  for (size_t start = 0; start < before.size(); start += kRun) {
    const size_t end = std::min(start + kRun, before.size());
    if (std::memcmp(now + start, &before[start], end - start) == 0) continue;
    for (size_t i = start; i < end; ++i) {
      if (now[i] != before[i]) to[i] = now[i];
    }
  }
}

template <typename T>
std::byte* PutRecord(std::byte* at, const T& record) {
  std::memcpy(at, &record, sizeof record);
  return at + sizeof record;
}

uint64_t AddFile(int file, std::vector<int>& files) {
  const size_t place = std::ranges::find(files, file) - files.begin();
  if (place == files.size()) files.push_back(file);
  return place;
}

wire::FixedRange FixedRangeOf(const Launch::Argument& buffer,
                              std::vector<int>& files) {
  const auto& memory = static_cast<const Bank::Memory&>(*buffer.allocation);
  return {buffer.address, memory.file_id(), memory.file_offset(),
          buffer.buffer_end, AddFile(memory.file(), files)};
}

}  // namespace

StagingArea::~StagingArea() {
  if (mapping_ != nullptr) munmap(mapping_, size_);
}

absl::Status StagingArea::Reserve(uint64_t size) {
  if (size <= size_) return absl::OkStatus();
  Descriptor file(
      memfd_create("polaris-stage", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // If the worker could shorten it, the daemon would get SIGBUS.
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return CouldNot("make memory to share with a worker");
  }
  void* const mapping =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) return CouldNot("map memory for a worker");
  if (mapping_ != nullptr) munmap(mapping_, size_);
  file_ = std::move(file);
  mapping_ = static_cast<std::byte*>(mapping);
  size_ = size;
  return absl::OkStatus();
}

size_t StagingArea::AddBuffer(const Launch::Argument& argument,
                              std::vector<int>& files) {
  const auto& memory = static_cast<const Bank::Memory&>(*argument.allocation);
  const bool whole = argument.buffer_end == 0;
  const uint64_t begin = whole ? 0 : argument.buffer_begin;
  const uint64_t size = whole ? memory.size() : argument.buffer_end - begin;
  std::byte* const data = memory.data() + begin;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].data == data && buffers_[i].region.size == size) return i;
  }
  wire::Region region{};
  region.file = memory.file_id();
  region.file_offset = memory.file_offset() + begin;
  region.size = size;
  // Only a small buffer, in a slab, starts in the middle of a page.
  if (begin % kPageSize == 0) region.direct_size = size / kPageSize * kPageSize;
  region.staged_size = RoundUp(size - region.direct_size, kPageSize);
  if (region.direct_size > 0) region.descriptor = AddFile(memory.file(), files);
  buffers_.push_back({region, data, {}, {}});
  return buffers_.size() - 1;
}

absl::StatusOr<std::vector<int>> StagingArea::Set(const xclbin::Kernel& kernel,
                                                  const Launch& launch,
                                                  uint32_t traced_region) {
  using enum wire::Argument::Kind;
  kernel_ = &kernel;
  launch_ = &launch;
  buffers_.clear();
  std::vector<int> files = {-1};
  std::vector<wire::Argument> arguments(kernel.parameters.size());
  const auto fixed = std::span(launch.arguments).subspan(arguments.size());
  std::vector<wire::FixedRange> ranges;
  for (const Launch::Argument& buffer : fixed) {
    ranges.push_back(FixedRangeOf(buffer, files));
  }
  uint64_t end =
      sizeof(wire::Request) + ranges.size() * sizeof(wire::FixedRange) +
      arguments.size() * (sizeof(wire::Argument) + sizeof(wire::Region));
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Launch::Argument& given = launch.arguments[i];
    if (kernel.parameters[i].local) {
      arguments[i].kind = kLocal;
    } else if (kernel.parameters[i].kind != xclbin::Parameter::Kind::kBuffer) {
      end = RoundUp(end, xclbin::kValueAlignment);
      arguments[i] = {kValue, 0, end, given.value.size()};
      end += given.value.size();
    } else if (given.allocation == nullptr) {
      arguments[i].kind = kNull;
    } else if (const auto same = std::ranges::find(
                   fixed, given.allocation, &Launch::Argument::allocation);
               same != fixed.end()) {
      arguments[i] = {kAddress, 0, same->address + given.offset, 0};
    } else {
      const uint32_t index = AddBuffer(given, files);
      buffers_[index].arguments.push_back(i);
      const uint64_t begin = given.buffer_end == 0 ? 0 : given.buffer_begin;
      arguments[i] = {kBuffer, index, given.offset - begin, 0};
    }
  }
  if (files.size() > wire::kMostDescriptors) {
    return Exhausted("its buffers are in more than ",
                     wire::kMostDescriptors - 1, " segments of banks");
  }
  end = RoundUp(end, kPageSize);
  for (Buffer& buffer : buffers_) {
    buffer.region.staging_offset = end;
    end += buffer.region.staged_size;
  }
  const bool keeps_file = end <= size_;
  RETURN_IF_ERROR(Reserve(end));
  files[0] = file_.get();
  std::vector<wire::Region> regions;
  regions.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) regions.push_back(buffer.region);
  if (keeps_file && regions == mapped_ && ranges.empty() &&
      traced_region == wire::kNone)
    files.clear();
  mapped_ = std::move(regions);

  const WorkGroup& group = launch.work_group;
  std::byte* next = PutRecord(
      mapping_,
      wire::Request{static_cast<uint32_t>(arguments.size()),
                    static_cast<uint32_t>(buffers_.size()), traced_region,
                    group.dimensions, ranges.size(), group.global_size,
                    group.local_size, group.global_offset, group.group_id});
  for (const wire::FixedRange& range : ranges) next = PutRecord(next, range);
  for (size_t i = 0; i < arguments.size(); ++i) {
    next = PutRecord(next, arguments[i]);
    if (arguments[i].kind != kValue) continue;
    std::memcpy(mapping_ + arguments[i].offset,
                launch.arguments[i].value.data(), arguments[i].size);
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    Buffer& buffer = buffers_[i];
    const wire::Region& region = buffer.region;
    next = PutRecord(next, region);
    buffer.before.assign(buffer.data + region.direct_size,
                         buffer.data + region.size);
    std::byte* const slack =
        std::copy(buffer.before.begin(), buffer.before.end(),
                  mapping_ + region.staging_offset);
    std::memcpy(slack, Canary(i), region.staged_size - buffer.copied());
  }
  return files;
}

std::optional<StagingArea::Overrun> StagingArea::Collect() {
  std::optional<Overrun> overrun;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = buffers_[i];
    const wire::Region& region = buffer.region;
    const std::byte* const staged = mapping_ + region.staging_offset;
    CopyChanges(buffer.data + region.direct_size, staged, buffer.before);
    const std::byte* const slack = staged + buffer.copied();
    const size_t size = region.staged_size - buffer.copied();
    if (overrun || std::memcmp(slack, Canary(i), size) == 0) continue;
    const int64_t intact =
        std::mismatch(slack, slack + size, Canary(i)).first - slack;
    overrun = {i, "ran past the end: it wrote " +
                      DescribeByte(i, region.size + intact)};
  }
  return overrun;
}

std::string StagingArea::DescribeArgument(size_t index) const {
  return absl::StrCat("argument ", index, " (", kernel_->parameters[index].name,
                      ")");
}

std::string StagingArea::DescribeByte(uint64_t region, int64_t place) const {
  if (region >= buffers_.size()) return "memory beside one of its buffers";
  std::string names;
  for (const size_t argument : buffers_[region].arguments) {
    absl::StrAppend(&names, names.empty() ? "" : " and ",
                    DescribeArgument(argument));
  }
  return absl::StrCat("byte ", place, " of the buffer of ", names,
                      ", which has ", buffers_[region].region.size, " bytes");
}

std::string StagingArea::DescribeNullArguments() const {
  std::string text;
  for (size_t i = 0; launch_ != nullptr && i < kernel_->parameters.size();
       ++i) {
    if (kernel_->parameters[i].kind == xclbin::Parameter::Kind::kBuffer &&
        launch_->arguments[i].allocation == nullptr) {
      absl::StrAppend(&text, "; ", DescribeArgument(i), " is null");
    }
  }
  return text;
}

}  // namespace polaris::server::emulated
