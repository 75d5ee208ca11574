// A daemon with three tenants, and an xclbin `x` on two banks:
//
//   ann  may reserve for an hour, and administers
//   bob  may reserve for ten minutes
//   cy   may not
#ifndef TESTS_RESERVATIONS_LAB_H_
#define TESTS_RESERVATIONS_LAB_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "polaris/reservation.h"
#include "tests/access/certificates.h"
#include "tests/backends/rig.h"
#include "tests/support/daemon.h"
#include "tests/support/testing.h"

namespace polaris {

using Words = std::vector<uint32_t>;

class Lab {
 public:
  explicit Lab(Backend backend, int devices = 1,
               std::vector<std::string> flags = {})
      : rig_(backend, devices), daemon_(Prepare(backend, std::move(flags))) {}

  ClientOptions As(const std::string& tenant) const {
    return {.server = daemon_.address(), .token_file = files_.path() / tenant};
  }
  Reservation Reserve(
      const std::string& tenant,
      std::chrono::milliseconds duration = std::chrono::minutes(10)) const {
    return Reservation({duration}, As(tenant));
  }
  // As a tenant with no reservation sees it.
  DeviceInfo Info(int device = 0) const {
    return observer_.ListDevices().at(device);
  }
  bool IsFreeSoon() const {
    return Eventually([&] { return Info().reserved_by.empty(); });
  }

  const xclbin::Metadata& xclbin() const { return xclbin_; }
  const TemporaryFolder& files() const { return files_; }
  ModelCards& cards() { return *rig_.cards(); }
  Daemon& daemon() { return daemon_; }

 private:
  // Returns the daemon's flags.
  std::vector<std::string> Prepare(Backend backend,
                                   std::vector<std::string> flags) {
    xclbin_ = backend == Backend::kEmulated
                  ? XclbinOf({"krnl_arrayAdd"}, 2, 8 * kMiB)
                  : XclbinOf({"krnl_arrayAdd", "rampage"}, 2, 8 * kMiB);
    if (backend != Backend::kEmulated) {
      xclbin_.kernels[1].units[0].banks = {{0}, {}};
      xclbin_.kernels[1].units[1].banks = {{1}, {}};
      xclbin_ = ModelCards::Xclbin(xclbin_)->metadata;
    }
    rig_.Add("x", xclbin_);
    std::string config = "version: 1\n";
    for (const auto& [name, rights] :
         {std::pair{"ann", "max_reservation: '1h' administrator: true"},
          {"bob", "max_reservation: '10 min'"},
          {"cy", ""}}) {
      files_.Write(name, name);
      absl::StrAppend(&config, "tenant { name: '", name, "' ", rights,
                      " token_sha256: '", Sha256(name), "' }\n");
    }
    files_.Write("config", config);
    flags.insert(flags.end(),
                 {"--log_level=error",
                  "--config=" + (files_.path() / "config").string()});
    return rig_.Flags(std::move(flags));
  }

  const TemporaryFolder files_;
  xclbin::Metadata xclbin_;
  Rig rig_;
  Daemon daemon_;
  const Client observer_{As("cy")};
};

// One session's work on a device.
struct Worker {
  explicit Worker(Device opened) : device(std::move(opened)) {}

  Buffer Holding(const Words& words) {
    Buffer buffer = device.Malloc(4 * words.size());
    queue.Write(buffer, words.data(), buffer.size());
    return buffer;
  }
  Words Read(const Buffer& buffer) {
    Words words(buffer.size() / 4);
    queue.Read(words.data(), buffer, buffer.size());
    return words;
  }
  void Double(const Buffer& buffer) {
    queue.Run("krnl_arrayAdd", {buffer, buffer, buffer, buffer.size() / 4},
              {"x", {}});
  }
  // Returns how many words of other owners are in the card's banks, and
  // overwrites them.
  uint32_t Rampage(uint32_t owner) {
    uint32_t found = 0;
    for (const char* unit : {"rampage_1", "rampage_2"}) {
      const Buffer out = device.Malloc(4);
      queue.Run("rampage", {out, owner}, {"x", {unit}});
      found += Read(out)[0];
    }
    return found;
  }

  const Device device;
  Queue queue = device.CreateQueue();
};

}  // namespace polaris

#endif  // TESTS_RESERVATIONS_LAB_H_
