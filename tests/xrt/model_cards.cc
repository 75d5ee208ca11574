#include "tests/xrt/model_cards.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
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
constexpr char kLibrary[] = "tests/xrt/libdriver_model.so";

std::string Variable(const std::string& name) {
  return std::string(absl::NullSafeStringView(getenv(name.c_str())));
}

std::map<std::string, std::string> PreloadEnvironment() {
  return {
      {"LD_PRELOAD", fs::absolute(kLibrary)},
      // The model comes before a sanitizer's library, so that its calls are
      // checked like the program's own. It replaces no allocator.
      {"ASAN_OPTIONS",
       absl::StrCat(Variable("ASAN_OPTIONS"), ":verify_asan_link_order=0")},
  };
}

fs::path NewFolder() {
  const std::string given = Variable("TEST_TMPDIR");
  std::string name =
      (given.empty() ? fs::temp_directory_path() : fs::path(given)) /
      "cards.XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), name);
  }
  return fs::absolute(name);
}

}  // namespace

ModelCards::ModelCards(const Options& options)
    : options_(options),
      folder_(NewFolder()),
      tree_(folder_),
      controls_(virtual_card::MapControls(folder_).value()) {
  for (int card = 0; card < options.cards; ++card) Plug(card);
}

ModelCards::~ModelCards() {
  for (const auto& [name, value] : replaced_) {
    if (value.empty()) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), /*replace=*/1);
    }
  }
  fs::remove_all(folder_);
}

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
  environment[virtual_card::kFolderVariable] = folder_;
  return environment;
}

void ModelCards::Export() {
  for (const auto& [name, value] : Environment()) {
    replaced_.emplace(name, Variable(name));
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
}

std::string ModelCards::Bdf(int card) {
  return virtual_card::SysfsTree::Bdf(card);
}

void ModelCards::Unplug(int card) {
  tree_.Unplug(card);
  ++controls_->at(card).epoch;
}

void ModelCards::Plug(int card, const Options& options) {
  Unplug(card);
  Release(card);
  controls_->at(card).copy_engine = options.copy_engine;
  tree_.Plug(card, {kShell, kInterface}, options.copy_engine, options.driver);
}

void ModelCards::SetAttribute(const std::string& name, const std::string& text,
                              int card) {
  tree_.Set(card, name, text + "\n");
}

void ModelCards::FailNextLoads(uint32_t count, int card) {
  controls_->at(card).failing_loads = count;
}

void ModelCards::Hang(const std::string& kernel, int card) {
  controls_->at(card).hung_kernel = virtual_card::KernelKey(kernel);
}

void ModelCards::Release(int card) { controls_->at(card).hung_kernel = 0; }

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

std::string ModelCards::AddXclbin(const std::string& name,
                                  xclbin::Metadata metadata) {
  const fs::path folder = folder_ / "xclbins";
  fs::create_directory(folder);
  WriteXclbin(folder / (name + ".xclbin"), std::move(metadata));
  return folder;
}

}  // namespace polaris
