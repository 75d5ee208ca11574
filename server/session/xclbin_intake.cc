#include "server/session/xclbin_intake.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/status.h"

namespace polaris::server {
namespace {

using MaybeKept = absl::StatusOr<std::shared_ptr<const Uploads::Kept>>;

absl::Status Unfit(const Card& card, const absl::Status& why) {
  return Prefixed(why, card.name(), " cannot load this xclbin: ");
}

// Null if the catalogue lacks it, or if the tenant may not use it.
MaybeKept FindServed(const Card& card, const Tenant& tenant,
                     const Digest& sha256) {
  const std::shared_ptr<const Catalogue> catalogue = card.state()->catalogue;
  std::shared_ptr<const ApprovedXclbin> xclbin = catalogue->FindContent(sha256);
  if (!xclbin || !tenant.settings()->MayUse(xclbin->name)) return nullptr;
  if (const auto refusal = catalogue->refused().find(xclbin->name);
      refusal != catalogue->refused().end()) {
    return Unfit(card, refusal->second);
  }
  return std::make_shared<const Uploads::Kept>(
      Uploads::Kept{std::move(xclbin), {}});
}

MaybeKept LookFor(const Session& session, const Card& card,
                  const std::string& hash) {
  Digest sha256;
  if (hash.size() != sha256.size()) {
    return Invalid("`sha256` has ", hash.size(), " bytes, not ", sha256.size());
  }
  std::copy(hash.begin(), hash.end(), sha256.begin());
  ASSIGN_OR_RETURN(auto served, FindServed(card, *session.tenant(), sha256));
  if (served) return served;
  RETURN_IF_ERROR(CheckMayUpload(*session.tenant()));
  return session.environment().uploads->Find(session.tenant(), sha256);
}

// Gives the xclbin to the session, if the card takes it.
void GiveTo(const std::shared_ptr<Session>& session, Card& card, MaybeKept held,
            XclbinDone done) {
  if (!held.ok()) return done(held.status());
  if (*held == nullptr) return done(std::nullopt);
  const std::shared_ptr<const ApprovedXclbin> xclbin = (*held)->xclbin;
  auto keep = [session, &card, held = *std::move(held),
               done = std::move(done)](const absl::Status& fits) mutable {
    if (!fits.ok()) {
      // First, so that whoever hears of this has the room again.
      held.reset();
      return done(Unfit(card, fits));
    }
    done(session->xclbins().Add(card, std::move(held)));
  };
  // The card may be busy for long with its programming, so ask only once.
  if (!xclbin->uploaded || session->xclbins().Find(card, xclbin->name)) {
    return keep(absl::OkStatus());
  }
  card.Admit(xclbin->image, std::move(keep));
}

}  // namespace

void FindXclbin(const std::shared_ptr<Session>& session,
                const v1::FindXclbinRequest& request, XclbinDone done) {
  // Describing the kernels of a large one takes a while.
  session->workers().Post([session, request, done = std::move(done)]() mutable {
    const absl::StatusOr<Card*> card =
        session->cards().FindWorking(request.device());
    if (!card.ok()) return done(card.status());
    GiveTo(session, **card, LookFor(*session, **card, request.sha256()),
           std::move(done));
  });
}

absl::StatusOr<std::unique_ptr<XclbinIntake>> XclbinIntake::Begin(
    std::shared_ptr<Session> session, uint32_t device, uint64_t size,
    std::function<void(const absl::Status&)> abort) {
  ASSIGN_OR_RETURN(Card* const card, session->cards().FindWorking(device));
  ASSIGN_OR_RETURN(auto room, session->environment().uploads->Reserve(
                                  session->tenant(), size, std::move(abort)));
  return std::unique_ptr<XclbinIntake>(
      new XclbinIntake(std::move(session), *card, std::move(room), size));
}

XclbinIntake::XclbinIntake(std::shared_ptr<Session> session, Card& card,
                           std::shared_ptr<Uploads::Pending> room,
                           uint64_t size)
    : session_(std::move(session)),
      card_(card),
      room_(std::move(room)),
      file_(size) {}

absl::Status XclbinIntake::Append(ByteReader& bytes) {
  RETURN_IF_ERROR(CheckMayUpload(*session_->tenant()));
  if (bytes.remaining() > 0)
    session_->environment().uploads->NoteProgress(*room_);
  return file_.Append(bytes);
}

void XclbinIntake::Finish(XclbinDone done) {
  GiveTo(session_, card_, Store(), std::move(done));
}

MaybeKept XclbinIntake::Store() {
  const std::shared_ptr<const Tenant>& tenant = session_->tenant();
  RETURN_IF_ERROR(CheckMayUpload(*tenant));
  ASSIGN_OR_RETURN(const auto xclbin, file_.Finish(tenant->name()));
  // The catalogue's has the operator's size rules.
  ASSIGN_OR_RETURN(auto served, FindServed(card_, *tenant, *xclbin->sha256));
  if (served) return served;
  Log(LogLevel::kInfo,
      absl::StrCat(session_->name(), " sent xclbin ", xclbin->name, " of ",
                   xclbin->image->bytes.size(),
                   " bytes, which has no size rules"));
  return session_->environment().uploads->Add(tenant, xclbin, *room_);
}

}  // namespace polaris::server
