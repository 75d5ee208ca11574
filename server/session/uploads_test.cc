#include "server/upload/uploads.h"

#include <openssl/sha.h>

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "server/device/emulated/emulated_device.h"
#include "server/session/session_fixture.h"
#include "server/session/xclbin_intake.h"
#include "xclbin/limits.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris::server {
namespace {

using Added = absl::StatusOr<std::optional<v1::Xclbin>>;

auto IsDenied(const std::string& text) {
  return Fails(absl::StatusCode::kPermissionDenied, text);
}

class UploadsTest : public SessionFixture {
 protected:
  UploadsTest() { tenant_->Update({.upload = true}); }

  // All have one UUID.
  static std::string File(int banks = 1, const std::string& platform = "") {
    xclbin::Metadata metadata =
        emulated::Describe(StatelessKernels(), banks, 8 * kMiB);
    if (!platform.empty()) metadata.platform = platform;
    metadata.uuid.fill(7);
    xclbin::AssignAddresses(metadata);
    return xclbin::Write(metadata);
  }
  static std::string HashOf(const std::string& file) {
    std::string hash(SHA256_DIGEST_LENGTH, '\0');
    SHA256(reinterpret_cast<const uint8_t*>(file.data()), file.size(),
           reinterpret_cast<uint8_t*>(hash.data()));
    return hash;
  }

  std::shared_ptr<Session> Another(const std::shared_ptr<Tenant>& tenant) {
    const auto identity = std::make_shared<Identity>(tenant);
    return table_.Find(table_.Open({}, identity, "")->session(), identity)
        .value();
  }

  template <typename Start>
  static Added Await(Start start) {
    std::promise<Added> promise;
    std::future<Added> added = promise.get_future();
    start([promise = std::move(promise)](Added result) mutable {
      promise.set_value(std::move(result));
    });
    return added.get();
  }
  static Added Find(const std::shared_ptr<Session>& session,
                    const std::string& file) {
    v1::FindXclbinRequest request;
    request.set_sha256(HashOf(file));
    return Await([&](XclbinDone done) {
      FindXclbin(session, request, std::move(done));
    });
  }
  auto Begin(const std::shared_ptr<Session>& session, uint64_t size) {
    return XclbinIntake::Begin(
        session, 0, size, [this](const auto& why) { aborted_.push_back(why); });
  }
  Added Upload(const std::shared_ptr<Session>& session, const std::string& file,
               int64_t more_promised = 0) {
    ASSIGN_OR_RETURN(const auto intake,
                     Begin(session, file.size() + more_promised));
    ByteReader bytes(AsBytes(file.data(), file.size()));
    RETURN_IF_ERROR(intake->Append(bytes));
    return Await([&](XclbinDone done) { intake->Finish(std::move(done)); });
  }

  // Has the first card serve this file too, as "served".
  void Serve(const std::string& file) {
    Digest sha256;
    HashOf(file).copy(reinterpret_cast<char*>(sha256.data()), sha256.size());
    const auto image = std::make_shared<xclbin::Image>(
        xclbin::Image{xclbin::Read(file).value(), file});
    card_.SetXclbins(
        {test_, ApprovedXclbin::Create("served", image, {}, sha256).value()});
    ASSERT_TRUE(Eventually(
        [&] { return card_.state()->catalogue->FindContent(sha256); }));
  }

  absl::Status Launch(const std::string& xclbin, const char* more = "") {
    return Do(
        Text("run_kernel { kernel: 'increment' xclbin: '$0' $2 "
             "arguments { buffer { handle: $1 } } }",
             xclbin, Malloc(4), more));
  }

  const std::shared_ptr<Tenant> other_ =
      std::make_shared<Tenant>("other", Tenant::Settings{.upload = true});
  Card& card_ = *cards_->all()[0];
  const std::shared_ptr<const ApprovedXclbin> test_ = card_.state()->loaded;
  std::vector<absl::Status> aborted_;
};

TEST_F(UploadsTest, OneRunsOnlyByItsNameAndBringsItsBanks) {
  const v1::Command in_last_bank = Text("malloc { size: 4 bank: 2 }");
  EXPECT_THAT(Do(in_last_bank), IsInvalid("no bank 2"));
  const std::string name = Upload(session_, File(3)).value()->name();
  EXPECT_THAT(Do(in_last_bank), IsOk());
  EXPECT_THAT(Launch(name), IsOk());
  EXPECT_EQ(card_.state()->loaded->name, name);
  EXPECT_THAT(Launch(""), IsOk());
  EXPECT_EQ(card_.state()->loaded->name, "test");
}

TEST_F(UploadsTest, AnotherTenantCanNeitherFindNorUseNorShadowOne) {
  const std::shared_ptr<Session> stranger = Another(other_);
  const std::string theirs = Upload(stranger, File()).value()->name();
  EXPECT_TRUE(Find(Another(other_), File()).value());
  EXPECT_FALSE(Find(session_, File()).value());
  EXPECT_THAT(Launch(theirs),
              Fails(absl::StatusCode::kUnimplemented, "has no xclbin"));

  const auto uuid = [&](const std::shared_ptr<Session>& session,
                        const std::string& file) {
    const auto xclbin =
        session->xclbins().Find(card_, Upload(session, file).value()->name());
    EXPECT_EQ(xclbin::Read(xclbin->image->bytes).value(), xclbin->metadata());
    return xclbin->metadata().uuid;
  };
  const auto ours = uuid(session_, File());
  EXPECT_EQ(ours, uuid(session_, File()));
  EXPECT_NE(ours, uuid(stranger, File()));
  EXPECT_NE(ours, uuid(session_, File(2)));
  EXPECT_NE(ours, xclbin::Read(File())->uuid);
}

TEST_F(UploadsTest, OneGoesWithItsLastSessionUnlessItIsLoaded) {
  const std::shared_ptr<Session> finder = Another(tenant_);
  ASSERT_THAT(Launch(Upload(session_, File(1)).value()->name()), IsOk());
  ASSERT_THAT(Upload(session_, File(2)), IsOk());
  ASSERT_THAT(Upload(session_, File(3)), IsOk());
  ASSERT_TRUE(Find(finder, File(2)).value());
  // Its thread lets go of an answer only after it has given it.
  std::promise<void> idle;
  card_.Admit(test_->image, [&](const absl::Status&) { idle.set_value(); });
  idle.get_future().wait();
  session_->Close(absl::CancelledError());
  const std::shared_ptr<Session> next = Another(tenant_);
  EXPECT_TRUE(Find(next, File(1)).value());
  EXPECT_TRUE(Find(next, File(2)).value());
  EXPECT_FALSE(Find(next, File(3)).value());
}

TEST_F(UploadsTest, WithdrawnPermissionStopsLaunchesAndTransfers) {
  const std::string name = Upload(session_, File()).value()->name();
  const auto on_its_way = Begin(session_, 100).value();
  tenant_->Update({});
  EXPECT_THAT(Launch(name), IsDenied("no longer serves"));
  EXPECT_THAT(Find(session_, File()), IsDenied("--allow_upload"));
  EXPECT_THAT(Begin(session_, 100), IsDenied("--allow_upload"));
  ByteReader nothing;
  EXPECT_THAT(on_its_way->Append(nothing), IsDenied("--allow_upload"));
}

TEST_F(UploadsTest, AHashOpensOnlyWhatTheTenantMayUse) {
  Serve(File());
  EXPECT_EQ(Upload(session_, File()).value()->name(), "served");
  tenant_->Update({});
  EXPECT_EQ(Find(session_, File()).value()->name(), "served");
  tenant_->Update({.xclbins = {"test"}});
  EXPECT_EQ(Find(session_, File()).status(), Find(session_, "none").status());
  EXPECT_THAT(Launch("served"), IsDenied("served"));
  tenant_->Update({.xclbins = {"test"}, .upload = true});
  EXPECT_FALSE(Find(session_, File()).value());
}

TEST_F(UploadsTest, WhatWasFoundOutlastsAChangeOfTheCatalogue) {
  Serve(File(1));
  ASSERT_EQ(Find(session_, File(1)).value()->name(), "served");
  Serve(File(3));
  ASSERT_EQ(Find(session_, File(3)).value()->name(), "served/2");
  EXPECT_THAT(Launch("served"), IsOk());
  EXPECT_EQ(card_.state()->loaded->image->bytes, File(1));
  EXPECT_THAT(Launch("served/2"), IsOk());
  EXPECT_EQ(card_.state()->loaded->image->bytes, File(3));
}

TEST_F(UploadsTest, ABadFileIsRefusedWithTheReasonAndHoldsNothing) {
  EXPECT_THAT(Upload(session_, "text"), IsInvalid("no valid xclbin"));
  EXPECT_THAT(Upload(session_, ""), IsInvalid("empty"));
  EXPECT_THAT(Upload(session_, File(), 1), IsInvalid("ended after"));
  EXPECT_THAT(Upload(session_, File(), -1), IsInvalid("came with at least"));
  EXPECT_THAT(Upload(session_, File(1, "u250")), IsInvalid("\"u250\""));
  Serve(File(2, "u280"));
  EXPECT_THAT(Find(session_, File(2, "u280")), IsInvalid("\"u280\""));
  std::vector<std::unique_ptr<XclbinIntake>> all(limits::kUploadsPerTenant);
  for (auto& each : all) each = Begin(session_, 1).value();
  EXPECT_THAT(Begin(session_, 1), IsExhausted("xclbins for tenant test"));
}

TEST_F(UploadsTest, RoomIsTakenBeforeTheTransferAndLostByStalling) {
  EXPECT_THAT(Begin(session_, xclbin::kMaxFileSize + 1),
              IsExhausted("past the limit of"));
  Uploads& uploads = *session_->environment().uploads;
  const auto reserve = [&](const std::shared_ptr<Tenant>& tenant) {
    return uploads.Reserve(tenant, kGiB,
                           [&](const auto& why) { aborted_.push_back(why); });
  };
  std::vector<std::shared_ptr<Uploads::Pending>> rooms(
      limits::kUploadBytesPerTenant / kGiB);
  for (auto& room : rooms) room = reserve(tenant_).value();
  EXPECT_THAT(reserve(tenant_), IsExhausted("for tenant test"));
  EXPECT_THAT(reserve(other_), IsOk());
  now_ = now_.load() + Uploads::kStallTime;
  for (size_t i = 1; i < rooms.size(); ++i) uploads.NoteProgress(*rooms[i]);
  EXPECT_THAT(reserve(tenant_), IsOk());
  EXPECT_THAT(aborted_, testing::ElementsAre(IsAborted("sent nothing")));
}

TEST_F(UploadsTest, AWorkGroupMustLieInItsRange) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "1, 2 or 3"},
      {"global_size: [1, 1, 1, 1] local_size: [1, 1, 1, 1]", "1, 2 or 3"},
      {"global_size: [4, 4] local_size: 4", "1, 2 or 3"},
      {"global_size: 4 local_size: 4 group_id: [0, 0]", "as many or none"},
      {"global_size: 4 local_size: 0", "positive multiple"},
      {"global_size: 0 local_size: 1", "positive multiple"},
      {"global_size: [4, 4] local_size: [4, 3]", "dimension 1"},
      {"global_size: 4 local_size: 2 group_id: 2", "no group 2 among 2"},
      {"global_size: 4 local_size: 4 global_offset: 0xfffffffffffffffe", "64"},
      {"global_size: [0x100000000, 0x100000000] local_size: [1, 1]", "64"},
  };
  for (const auto& [group, why] : cases) {
    EXPECT_THAT(Launch("", absl::StrCat("work_group {", group, "}").c_str()),
                IsInvalid(why));
  }
  EXPECT_THAT(Launch("", "work_group { global_size: 1 local_size: 1 }"),
              IsOk());
}

TEST_F(UploadsTest, AWorkGroupCannotGetRoundASizeRule) {
  const auto add = [&](const char* group) {
    return Do(
        Text("run_kernel { kernel: 'krnl_arrayAdd' work_group { $1 } "
             "arguments { buffer { handle: $0 } } arguments { buffer { handle: "
             "$0 } } "
             "arguments { buffer { handle: $0 } } arguments { int_value: 1 } }",
             Malloc(64), group));
  };
  EXPECT_THAT(add("global_size: [1, 1] local_size: [1, 1]"), IsOk());
  for (const char* group :
       {"global_size: 1 local_size: 1 global_offset: 100000000",
        "global_size: [1, 1] local_size: [1, 1] global_offset: [0, 1]",
        "global_size: 9 local_size: 1 group_id: 8",
        "global_size: 9 local_size: 9"}) {
    EXPECT_THAT(add(group), IsInvalid("with a size rule")) << group;
  }
}

TEST_F(UploadsTest, AWorkGroupMustSuitItsKernelAndItsRegisters) {
  xclbin::Metadata metadata = emulated::Describe(StatelessKernels(), 1, kMiB);
  xclbin::Kernel& increment = metadata.kernels.back();
  increment.group_size = {4, 1, 1};
  for (const char* name : {"global_size", "global_size", "global_id"}) {
    increment.hidden.push_back(
        {name, xclbin::Parameter::Kind::kUint, 4, "uint"});
  }
  xclbin::AssignAddresses(metadata);
  const std::string name =
      Upload(session_, xclbin::Write(metadata)).value()->name();
  const auto launch = [&](const char* group) {
    return Launch(name, absl::StrCat("work_group {", group, "}").c_str());
  };
  EXPECT_THAT(launch("global_size: 4 local_size: 2"),
              IsInvalid("of 4x1x1, not 2x1x1"));
  EXPECT_THAT(launch("global_size: [4, 0x100000000] local_size: [4, 1]"),
              IsInvalid("dimension 1, global_size 4294967296 does not fit"));
  EXPECT_THAT(launch("global_size: 4 local_size: 4 global_offset: 0xfffffffd"),
              IsInvalid("global_id 4294967296 does not fit"));
  EXPECT_THAT(launch("global_size: 4 local_size: 4 global_offset: 0xfffffffc"),
              IsOk());
}

TEST_F(UploadsTest, AKernelThatRequiresSeveralItemsDoesNotRunAsATask) {
  const auto launch = [&](uint32_t x, uint32_t y) {
    xclbin::Metadata metadata = emulated::Describe(StatelessKernels(), 1, kMiB);
    metadata.kernels.back().group_size = {x, y, 1};
    xclbin::AssignAddresses(metadata);
    return Launch(Upload(session_, xclbin::Write(metadata)).value()->name());
  };
  EXPECT_THAT(launch(16, 1), IsInvalid("requires a work-group of 16x1x1"));
  EXPECT_THAT(launch(1, 2), IsInvalid("requires a work-group of 1x2x1"));
  EXPECT_THAT(launch(1, 1), IsOk());
}

TEST_F(UploadsTest, OneCountsAgainstHostMemoryFromItsRoomToItsEnd) {
  const std::string file = File();
  const auto host = std::make_shared<Budget>("of the host", file.size());
  session_->environment().uploads->CountAgainst(host);
  auto intake = Begin(session_, file.size()).value();
  EXPECT_EQ(host->used(), file.size());
  EXPECT_THAT(Begin(session_, 1), IsExhausted("of the host, with uploads on"));
  ByteReader bytes(AsBytes(file.data(), file.size()));
  ASSERT_THAT(intake->Append(bytes), IsOk());
  // It keeps its room, which a Malloc could otherwise take.
  host->SetLimit(0);
  EXPECT_THAT(Await([&](XclbinDone done) { intake->Finish(std::move(done)); }),
              IsOk());
  intake.reset();
  EXPECT_EQ(host->used(), file.size());
  EXPECT_EQ(Begin(session_, 1).status().message(),
            "past the limit of 0 of the host");
  session_->Close(absl::CancelledError());
  EXPECT_TRUE(Eventually([&] { return host->used() == 0; }));
}

TEST_F(UploadsTest, AClientIsToldToWaitOnlyForUploadsThatHoldItsRoom) {
  const auto told_to_wait = IsExhausted("on their way");
  const auto refused =
      testing::AllOf(IsExhausted("limit of"), testing::Not(told_to_wait));
  table_.environment().uploads->CountAgainst(
      std::make_shared<Budget>("bytes", 10 * kMiB));
  const auto other = Another(
      std::make_shared<Tenant>("other", Tenant::Settings{.upload = true}));
  const auto arriving = Begin(other, 4 * kMiB);
  ASSERT_THAT(arriving, IsOk());
  EXPECT_THAT(Begin(session_, 8 * kMiB), told_to_wait);
  EXPECT_THAT(Begin(session_, 11 * kMiB), refused);
}

}  // namespace
}  // namespace polaris::server
