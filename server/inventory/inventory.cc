#include "server/inventory/inventory.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"

namespace polaris::server {

absl::StatusOr<std::unique_ptr<Inventory>> Inventory::Create(Options options) {
  std::unique_ptr<Inventory> inventory(new Inventory(std::move(options)));
  if (const Options& kept = inventory->options_; !kept.xclbin_folder.empty()) {
    MutexLock lock(inventory->mutex_);
    inventory->folder_.emplace(kept.xclbin_folder, kept.card.xclbins);
    RETURN_IF_ERROR(inventory->ReadFolder());
  }
  inventory->AddNewCards();
  inventory->search_.Start();
  return inventory;
}

Inventory::Inventory(Options options)
    : options_(std::move(options)),
      host_memory_(
          std::make_shared<Budget>("bytes of host memory for all buffers "
                                   "(--host_memory), uploaded xclbins "
                                   "included",
                                   options_.host_memory)) {}

void Inventory::Reload() {
  MutexLock lock(mutex_);
  if (!folder_) return;
  if (const absl::Status status = ReadFolder(); !status.ok()) {
    return Log(LogLevel::kError,
               absl::StrCat(status.message(), "; the old xclbins stay"));
  }
  for (const auto& card : cards_->all()) card->SetXclbins(xclbins_);
}

absl::Status Inventory::ReadFolder() {
  absl::StatusOr<XclbinFolder::Contents> contents = folder_->Read();
  if (!contents.ok()) return Prefixed(contents.status(), "--xclbin_dir: ");
  for (const std::string& complaint : contents->complaints) {
    Log(LogLevel::kWarning, complaint);
  }
  xclbins_ = std::move(contents->xclbins);
  Log(xclbins_.empty() ? LogLevel::kWarning : LogLevel::kInfo,
      absl::StrCat(
          "xclbins: ", xclbins_.empty() ? "none" : "",
          absl::StrJoin(xclbins_, ", ", [](std::string* out, const auto& each) {
            out->append(each->name);
          })));
  return absl::OkStatus();
}

void Inventory::AddNewCards() {
  MutexLock lock(mutex_);
  search_.RingBy(SteadyNow() + options_.card.scheduler.check_interval);
  const absl::StatusOr<std::vector<std::string>> names = options_.find();
  if (!names.ok()) {
    // A card that has gone reports that itself.
    if (cards_->all().empty() && cards_->SetAbsence(names.status().message())) {
      Log(LogLevel::kError,
          absl::StrCat(names.status().message(), "; the daemon keeps looking"));
    }
    return;
  }
  for (const std::string& name : *names) {
    if (cards_->all().size() == Cards::kMost ||
        absl::c_any_of(cards_->all(), [&](const auto& card) {
          return card->name() == name;
        })) {
      continue;
    }
    Card::Options options = options_.card;
    options.name = name;
    options.xclbins = xclbins_;
    options.host = host_memory_;
    options.open = options_.opener(name);
    auto card = std::make_unique<Card>(std::move(options));
    if (card->works()) {
      Log(LogLevel::kInfo,
          absl::StrCat("device ", cards_->all().size(), " is ", name,
                       ", platform ", card->state()->platform));
    }
    cards_->Add(std::move(card));
  }
}

}  // namespace polaris::server
