#include "tests/xrt/model_cards.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris {
namespace {

namespace fs = std::filesystem;

// Among the runfiles, where `bazel test` and `bazel run` start a program.
constexpr char kLibrary[] = "virtual_card/libpolaris_preload.so";
constexpr char kDriver[] = "tests/xrt/libdriver_model.so";

// The real driver takes seconds for each.
constexpr auto kTimeWithoutNode = std::chrono::milliseconds(50);
constexpr auto kFirewallInterval = std::chrono::milliseconds(20);

std::string Variable(const std::string& name) {
  return std::string(absl::NullSafeStringView(getenv(name.c_str())));
}

std::map<std::string, std::string> PreloadEnvironment() {
  return {
      {"LD_PRELOAD", fs::absolute(kLibrary)},
      // The model comes before a sanitizer's library, so that its calls are
      // checked like the program's own. It replaces no allocator.
      // LeakSanitizer can misread the thread storage of a loaded library.
      {"ASAN_OPTIONS",
       absl::StrCat(Variable("ASAN_OPTIONS"),
                    ":verify_asan_link_order=0:intercept_tls_get_addr=0"
                    ":handle_sigbus=0")},
  };
}

}  // namespace

ModelCards::ModelCards(const Options& options)
    : options_(options),
      tree_(folder_.path()),
      controls_(MapControls(folder_.path()).value()) {
  fs::create_symlink(fs::absolute(kDriver),
                     folder_.path() / virtual_card::kDriverLink);
  for (int card = 0; card < options.cards; ++card) Plug(card);
  manager_ =
      std::jthread(std::bind_front(&ModelCards::ResetTrippedCards, this));
}

ModelCards::~ModelCards() { Unexport(); }

void ModelCards::Preload(char** argv) {
  if (absl::EndsWith(Variable("LD_PRELOAD"), kLibrary)) return;
  for (const auto& [name, value] : PreloadEnvironment()) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
  execv(argv[0], argv);
  throw std::system_error(errno, std::generic_category(), argv[0]);
}

std::map<std::string, std::string> ModelCards::Environment() const {
  std::map<std::string, std::string> environment = PreloadEnvironment();
  environment[virtual_card::kFolderVariable] = folder_.path();
  return environment;
}

void ModelCards::Export() {
  for (const auto& [name, value] : Environment()) {
    replaced_.emplace(name, Variable(name));
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
}

void ModelCards::Unexport() {
  for (const auto& [name, value] : std::exchange(replaced_, {})) {
    if (value.empty()) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), /*replace=*/1);
    }
  }
}

std::string ModelCards::Bdf(int card) {
  return virtual_card::SysfsTree::Bdf(card);
}

void ModelCards::Unplug(int card) {
  // The folder first, so that nobody sees a card that has lost only its driver.
  const fs::path removed = folder() / "removed";
  if (fs::exists(tree_.DeviceFolder(card))) {
    fs::rename(tree_.DeviceFolder(card), removed);
  }
  fs::remove(tree_.BusLink(card));
  fs::remove(tree_.DriverLink(card));
  fs::remove(tree_.RenderNode(card));
  fs::remove(OtherNode(card));
  fs::remove_all(removed);
  ++controls_->at(card).epoch;
}

fs::path ModelCards::OtherNode(int card) const {
  return tree_.RenderNode(card).replace_filename(
      absl::StrCat("renderD90", virtual_card::kMaxCards + card));
}

void ModelCards::Reset(int card, Node node) {
  CardControls& controls = controls_->at(card);
  const fs::path drm = tree_.DeviceFolder(card) / "drm";
  fs::path path = tree_.RenderNode(card);
  if (fs::exists(path) == (node == Node::kAnother)) path = OtherNode(card);
  {
    MutexLock lock(reset_mutex_);
    controls.resetting = true;
    SetAttribute("dev_offline", "1", card);
    while (const pid_t user = UserOf(card)) {
      kill(user, SIGBUS);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    for (const fs::path& old : {tree_.RenderNode(card), OtherNode(card)}) {
      fs::remove(old);
      fs::remove(drm / old.filename());
    }
  }
  ++controls.epoch;
  Release(card);
  std::this_thread::sleep_for(kTimeWithoutNode);
  fs::create_directory(drm / path.filename());
  virtual_card::WriteFile(path, "");
  controls.tripped = controls.resetting = false;
  SetAttribute("dev_offline", "0", card);
}

void ModelCards::ResetTrippedCards(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::this_thread::sleep_for(kFirewallInterval);
    for (int card = 0; card < virtual_card::kMaxCards; ++card) {
      if (controls_->at(card).tripped) Reset(card);
    }
  }
}

void ModelCards::SetFrozen(bool frozen, int card) {
  controls_->at(card).frozen = frozen;
}

void ModelCards::SetDriver(uint32_t minor, bool in_sysfs) {
  for (CardControls& controls : *controls_) controls.driver_minor = minor;
  const fs::path file = folder() / "sys/module/xocl/version";
  fs::create_directories(file.parent_path());
  fs::remove(file);
  if (minor == 0 || !in_sysfs) return;
  virtual_card::WriteFile(file, absl::StrCat("2.", minor, ".100,1a2b3c\n"));
}

void ModelCards::Plug(int card, const Options& options) {
  Unplug(card);
  Release(card);
  controls_->at(card).copy_engine = options.copy_engine;
  controls_->at(card).takes_time = options.takes_time;
  controls_->at(card).skips_copies = options.skips_copies;
  tree_.AddToBus(card);
  if (!options.driver) return;
  SetAttribute("interface_uuids", kInterface, card);
  if (options.copy_engine) {
    fs::create_directory(tree_.DeviceFolder(card) / "m2m.u.0");
  }
  if (!options.only_first_stage) {
    fs::create_directory(tree_.DeviceFolder(card) / "dma.xdma.u.0");
  }
  tree_.BindDriver(
      card, options.only_first_stage ? "xilinx_u250_gen3x16_base_4" : kShell);
  // In degrees Celsius and microwatts.
  SetAttribute("xmc.u.0/xmc_fpga_temp", "45", card);
  SetAttribute("xmc.u.0/xmc_power", "25000000", card);
}

void ModelCards::SetAttribute(const std::string& name, const std::string& text,
                              int card) {
  tree_.Set(card, name, text + "\n");
}

void ModelCards::RemoveNode(int card) { fs::remove(tree_.RenderNode(card)); }

void ModelCards::FailNextLoads(uint32_t count, int card) {
  controls_->at(card).failing_loads = count;
}

void ModelCards::Hang(const std::string& kernel, int card) {
  controls_->at(card).hung_kernel = KernelKey(kernel);
}

void ModelCards::Release(int card) {
  CardControls& controls = controls_->at(card);
  controls.hung_kernel = 0;
  controls.stuck = controls.frozen = false;
}

server::WorkGroup ModelCards::last_work_group() const {
  server::WorkGroup group;
  std::ifstream(folder_.path() / kWorkGroupFile, std::ios::binary)
      .read(reinterpret_cast<char*>(&group), sizeof(group));
  return group;
}

ModelCards::Counts ModelCards::counts(int card) const {
  const auto& now = controls_->at(card).counts;
  return {now.buffers_made,
          now.buffers_freed,
          now.syncs,
          now.bytes_to_device,
          now.bytes_from_device,
          now.engine_copies,
          now.launches,
          now.loads,
          now.polls};
}

std::shared_ptr<const xclbin::Image> ModelCards::Xclbin(
    xclbin::Metadata metadata) {
  metadata.platform = kPlatform;
  metadata.interface_uuid = kInterface;
  metadata.target = xclbin::Target::kHardware;
  xclbin::AssignAddresses(metadata);
  if (metadata.uuid == virtual_card::Uuid{}) {
    const size_t hash = std::hash<std::string>()(xclbin::Write(metadata));
    std::memcpy(metadata.uuid.data(), &hash, sizeof(hash));
  }
  std::string bytes = xclbin::Write(metadata);
  return std::make_shared<xclbin::Image>(
      xclbin::Image{xclbin::Read(bytes).value(), std::move(bytes)});
}

void ModelCards::WriteXclbin(const fs::path& path, xclbin::Metadata metadata) {
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file << Xclbin(std::move(metadata))->bytes;
  file.close();
}

}  // namespace polaris
