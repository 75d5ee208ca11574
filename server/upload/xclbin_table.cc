#include "server/upload/xclbin_table.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/upload/kernel_list.h"

namespace polaris::server {

absl::StatusOr<v1::Xclbin> XclbinTable::Add(
    const Card& card, std::shared_ptr<const Uploads::Kept> held) {
  const std::shared_ptr<const ApprovedXclbin> xclbin = held->xclbin;
  std::string name = xclbin->name;
  {
    MutexLock lock(mutex_);
    if (closed_) return absl::CancelledError();
    ByName& by_name = by_card_[&card].added;
    // The operator may have put other content under a name that is kept here.
    for (int version = 2; by_name.contains(name) &&
                          by_name[name]->xclbin->image != xclbin->image;
         ++version) {
      name = absl::StrCat(xclbin->name, "/", version);
    }
    by_name[name] = std::move(held);
  }
  v1::Xclbin described;
  described.set_name(name);
  ListKernels(*xclbin, name, *described.mutable_kernels());
  return described;
}

std::shared_ptr<const ApprovedXclbin> XclbinTable::Find(
    const Card& card, absl::string_view name) const {
  MutexLock lock(mutex_);
  const ByName& added = NamesOn(card).added;
  const auto found = added.find(name);
  return found == added.end() ? nullptr : found->second->xclbin;
}

ApprovedXclbins XclbinTable::All(const Card& card) const {
  ApprovedXclbins all;
  MutexLock lock(mutex_);
  const ByName& added = NamesOn(card).added;
  all.reserve(added.size());
  for (const auto& [name, held] : added) all.push_back(held->xclbin);
  return all;
}

void XclbinTable::NoteUse(const Card& card, const std::string& xclbin) {
  MutexLock lock(mutex_);
  by_card_[&card].used.insert(xclbin);
}

bool XclbinTable::HasUsed(const Card& card, const std::string& xclbin) const {
  MutexLock lock(mutex_);
  return NamesOn(card).used.contains(xclbin);
}

std::shared_ptr<const ApprovedXclbin> XclbinTable::XclbinOfKernel(
    const Card& card, const std::string& kernel) const {
  MutexLock lock(mutex_);
  const auto& by_kernel = NamesOn(card).by_kernel;
  const auto found = by_kernel.find(kernel);
  return found == by_kernel.end() ? nullptr : found->second;
}

std::shared_ptr<const ApprovedXclbin> XclbinTable::BindKernelName(
    const Card& card, const std::string& kernel,
    const std::shared_ptr<const ApprovedXclbin>& xclbin) {
  MutexLock lock(mutex_);
  return by_card_[&card].by_kernel.try_emplace(kernel, xclbin).first->second;
}

uint64_t XclbinTable::AmountOf(const Budget* budget) const {
  MutexLock lock(mutex_);
  double amount = 0;
  for (const auto& [card, names] : by_card_) {
    for (const auto& [name, held] : names.added) {
      amount += static_cast<double>(held->charge.AmountOf(budget)) /
                static_cast<double>(held.use_count());
    }
  }
  return std::ceil(amount);
}

const XclbinTable::Names& XclbinTable::NamesOn(const Card& card) const {
  static const auto& none = *new Names;
  const auto found = by_card_.find(&card);
  return found == by_card_.end() ? none : found->second;
}

void XclbinTable::Close() {
  std::map<const Card*, Names> released;
  MutexLock lock(mutex_);
  closed_ = true;
  released.swap(by_card_);
}

}  // namespace polaris::server
