// No sequence of commands harms the session layer, touches another session's
// buffers, or leaves anything behind.
//
// An input is a list of steps: an Action, a length, and a Command of that
// length. Handles and regions of shared memory count from 1.
#include "server/session/session.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "base/log.h"
#include "proto/text_format.h"
#include "server/command/command.h"
#include "server/command/transfer.h"
#include "server/device/emulated/builtin_kernels.h"
#include "server/device/emulated/emulated_device.h"
#include "tests/fuzz/fuzz.h"

namespace polaris::fuzz {
namespace {

using server::Session;
using server::Transfer;

enum Action {
  kUnary,
  kSubmit,
  kNewSubmit,
  kCopy,
  kBrokenCopy,
  kClose,
  kShare,
  kUnshare,
  kActions
};

constexpr uint64_t kBankSize = 3 * kMiB;
// Of one input, so that no run takes long.
constexpr int kMostSteps = 40;
constexpr uint64_t kRegionSize = 300 * kKiB;
constexpr auto kPatience = std::chrono::milliseconds(5);

class Call final : public server::Caller {
 public:
  Call(Action action, uint64_t number) : action_(action), number_(number) {}

  uint64_t stream_number() const override { return number_; }
  bool streams_data() const override { return action_ >= kCopy; }
  void Flush() override {}
  void Abort(const absl::Status& /*why*/) override {}

  void Post(std::shared_ptr<const server::Outcome> outcome) override {
    const v1::Result& result = outcome->result;
    const absl::Status status = StatusOf(result);
    FUZZ_CHECK(!absl::IsInternal(status) && !absl::IsDataLoss(status) &&
               !absl::IsUnknown(status));
    FUZZ_CHECK(status.ok() || absl::IsCancelled(status) ||
               !status.message().empty());
    std::lock_guard lock(mutex_);
    last_ = result;
    ++results_;
    posted_.notify_all();
  }

  // One chunk, whatever the copy's size.
  void BeginTransfer(const std::shared_ptr<Transfer>& transfer) override {
    static const std::string kChunk(64, 'u');
    if (action_ == kBrokenCopy) return transfer->Abandon();
    if (transfer->direction() == Transfer::Direction::kDownload) {
      return transfer->Read(kMiB, [transfer](const auto& /*read*/) {
        transfer->CloseDownload();
      });
    }
    transfer->Write(ByteReader(AsBytes(kChunk.data(), kChunk.size())),
                    [transfer] { transfer->End(transfer->CloseUpload()); });
  }

  // A command with an order may be waiting for one that never comes.
  std::optional<v1::Result> Send(Session& session,
                                 const std::shared_ptr<Call>& self,
                                 const v1::Command& command) {
    std::unique_lock lock(mutex_);
    const auto answered = [this, before = results_] {
      return results_ > before;
    };
    lock.unlock();
    const absl::StatusOr<bool> due = session.Submit(command, self);
    session.Advance();
    if (!due.value_or(false)) return std::nullopt;
    lock.lock();
    if (server::Command::Decode(std::make_shared<v1::Command>(command), *this)
            .order == nullptr)
      posted_.wait(lock, answered);
    if (!posted_.wait_for(lock, kPatience, answered)) return std::nullopt;
    return last_;
  }

 private:
  const Action action_;
  const uint64_t number_;
  std::mutex mutex_;
  std::condition_variable posted_;
  v1::Result last_;
  int results_ = 0;
};

v1::Command Parse(absl::string_view text) {
  v1::Command command;
  FUZZ_CHECK(ParseTextFormat(text, command).ok());
  return command;
}

// Two devices, each with xclbins "a" and "b", whose units reach one bank each.
class World {
 public:
  World() {
    SetLogLevel(LogLevel::kError);
    server::ApprovedXclbins xclbins = {Xclbin("a", 0), Xclbin("b", 1)};
    for (const char* name : {"first", "second"}) {
      cards_.Add(std::make_unique<server::Card>(
          server::Card::Options{.name = name,
                                .open =
                                    [] {
                                      return server::emulated::CreateDevice(
                                          server::emulated::BuiltinKernels);
                                    },
                                .xclbins = xclbins,
                                .preload = xclbins[0]}));
    }
    Ask("malloc { size: 4096 }");
    Ask("memset { destination { handle: 1000 } size: 4096 value: 66 }");
  }

  std::shared_ptr<Session> Open(const std::shared_ptr<server::Tenant>& tenant,
                                uint64_t first_handle) {
    return std::make_shared<Session>(environment_, tenant,
                                     std::chrono::hours(1), first_handle);
  }

  void CheckBystander() {
    FUZZ_CHECK(Ask("memcpy { kind: COPY_KIND_DEVICE_TO_HOST size: 4096 "
                   "source { handle: 1000 } }")
                   .memcpy()
                   .data() == std::string(4096, 'B'));
  }

 private:
  static std::shared_ptr<const server::ApprovedXclbin> Xclbin(const char* name,
                                                              uint32_t shift) {
    auto image = std::make_shared<xclbin::Image>();
    image->metadata = server::emulated::Describe(
        server::emulated::BuiltinKernels(), 2, kBankSize >> shift);
    for (xclbin::Kernel& kernel : image->metadata.kernels) {
      for (uint32_t unit = 0; unit < 2; ++unit) {
        for (std::vector<uint32_t>& banks : kernel.units[unit].banks) {
          if (!banks.empty()) banks = {unit ^ shift};
        }
      }
    }
    return server::ApprovedXclbin::Create(
               name, image,
               absl::StrCat(server::emulated::BuiltinSizeRules(),
                            shift == 1 ? "stateful: true" : ""))
        .value();
  }

  v1::Result Ask(absl::string_view text) {
    const auto call = std::make_shared<Call>(kUnary, 0);
    return call->Send(*bystander_, call, Parse(text)).value();
  }

  server::Cards cards_;
  server::WorkerThreads workers_;
  // No session here is ever paused.
  struct NoRoom final : server::SessionEvictor {
    void MakeRoom(const absl::Status& /*failure*/,
                  absl::AnyInvocable<void(bool)> then) override {
      then(false);
    }
    bool HasPausedSessionOn(const server::Card& /*card*/) override {
      return false;
    }
  } room_maker_;
  const std::shared_ptr<const Session::Environment> environment_ =
      std::make_shared<Session::Environment>(Session::Environment{
          cards_, workers_, room_maker_, std::chrono::steady_clock::now});
  const std::shared_ptr<Session> bystander_ = Open(
      std::make_shared<server::Tenant>("bystander", server::Tenant::Settings{}),
      1000);
};

void Share(Session& session) {
  static const std::string kBytes(kRegionSize, 's');
  const int file = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  FUZZ_CHECK(write(file, kBytes.data(), kBytes.size()) == std::ssize(kBytes));
  FUZZ_CHECK(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
  server::SharedRegions& regions = *session.regions();
  FUZZ_CHECK(regions.Map(regions.Announce(kRegionSize).value(), file).ok());
  close(file);
}

std::string Step(Action action, absl::string_view text) {
  const std::string wire = Parse(text).SerializeAsString();
  return std::string{static_cast<char>(action),
                     static_cast<char>(wire.size())} +
         wire;
}

}  // namespace

std::vector<std::string> Seeds() {
  const std::string buffers =
      Step(kUnary, "malloc { size: 400 bank: 1 }") +
      Step(kUnary,
           "malloc { size: 1000000 for_argument { kernel: 'krnl_fill' } }") +
      Step(kUnary, "malloc { size: 64 device: 1 }");
  const auto add = [](absl::string_view more) {
    return absl::StrCat(
        "run_kernel { kernel: 'krnl_arrayAdd' arguments: [{ buffer { handle: 1 "
        "} }, { buffer { handle: 2 offset: 4 } }, { buffer { handle: 2 } }, "
        "{ int_value: 100 }] ",
        more, " }");
  };
  const std::string upload =
      "memcpy { order { queue: 1 sequence: 1 } kind: COPY_KIND_HOST_TO_DEVICE "
      "destination { handle: 1 } size: 64 }";
  return {
      buffers + Step(kShare, "") +
          Step(kUnary,
               "memcpy { kind: COPY_KIND_HOST_TO_DEVICE destination { handle: "
               "2 } size: 300000 shared { region: 1 offset: 7 } }") +
          Step(kSubmit,
               "memcpy_2d { order { queue: 1 sequence: 1 } kind: "
               "COPY_KIND_DEVICE_TO_HOST source { handle: 2 offset: 9 } width: "
               "90 height: 3000 source_pitch: 300 destination_pitch: 100 "
               "shared { region: 1 offset: 7210 } }") +
          Step(kCopy,
               "memcpy_2d { kind: COPY_KIND_HOST_TO_DEVICE destination { "
               "handle: 1 } width: 4 height: 50 source_pitch: 6000 "
               "destination_pitch: 8 shared { region: 1 } }") +
          Step(kUnshare, "free { handle: 1 }"),
      buffers +
          Step(kUnary, add("work_group { global_size: [4, 6] local_size: [2, "
                           "3] global_offset: [1, 1] group_id: [1, 0] }")),
      buffers + Step(kUnary, add("compute_units: 'krnl_arrayAdd_2'")) +
          Step(kUnary, add("xclbin: 'b'")) + Step(kUnary, add("xclbin: 'a'")),
      buffers + Step(kBrokenCopy, upload) + Step(kCopy, upload) +
          Step(kCopy,
               "memcpy_2d { order { queue: 1 sequence: 2 acknowledged: 1 } "
               "kind: "
               "COPY_KIND_DEVICE_TO_HOST source { handle: 2 } width: 5 "
               "height: 3 source_pitch: 8 }"),
      buffers +
          Step(kSubmit, add("order { queue: 2 sequence: 1 wait_for { queue: 3 "
                            "sequence: 1 } }")) +
          Step(kSubmit,
               "memset { order { queue: 3 sequence: 1 } destination { "
               "handle: 2 } size: 900000 value: 7 }") +
          Step(kNewSubmit, "wait { order { queue: 2 sequence: 2 } }") +
          Step(kSubmit, "free { order { queue: 3 sequence: 2 } handle: 2 }"),
      buffers +
          Step(kUnary,
               "memcpy_2d { kind: COPY_KIND_DEVICE_TO_DEVICE source { "
               "handle: 1 } destination { handle: 3 offset: 1 } width: 3 "
               "height: 9 source_pitch: 4 destination_pitch: 7 }") +
          Step(kUnary,
               "run_kernel { kernel: 'krnl_copy2d' arguments: [{ buffer { "
               "handle: 1 } }, { buffer { handle: 2 } }, { int_value: 1 }, "
               "{ uint_value: 2 }, { float_value: 9 }, { int_value: 20 }, "
               "{ int_value: 9 }, { raw: '\\5\\0\\0\\0\\0\\0\\0\\0' }] }") +
          Step(kClose, "")};
}

bool Run(absl::string_view input) {
  // It would log each command that does not parse.
  polaris::SilenceProtobuf();
  static World& world = *new World;
  const auto tenant = std::make_shared<server::Tenant>(
      "fuzzer", server::Tenant::Settings{.memory = 4 * kMiB});
  bool any_worked = false;
  {
    const std::shared_ptr<Session> session = world.Open(tenant, 1);
    uint64_t streams = 0;
    auto stream = std::make_shared<Call>(kSubmit, ++streams);
    for (int step = 0; step < kMostSteps && input.size() >= 2; ++step) {
      const auto action =
          static_cast<Action>(static_cast<uint8_t>(input[0]) % kActions);
      const absl::string_view wire =
          input.substr(2, static_cast<uint8_t>(input[1]));
      input.remove_prefix(2 + wire.size());
      if (action == kClose) break;
      v1::Command command;
      if (!command.ParseFromArray(wire.data(), wire.size())) continue;
      if (action == kShare) Share(*session);
      if (action == kUnshare) {
        session->regions()->Remove(command.free().handle()).IgnoreError();
      }
      if (action > kClose) continue;
      if (action == kNewSubmit)
        stream = std::make_shared<Call>(kSubmit, ++streams);
      const auto call = action == kSubmit || action == kNewSubmit
                            ? stream
                            : std::make_shared<Call>(action, 0);
      const std::optional<v1::Result> result =
          call->Send(*session, call, command);
      any_worked |= result && result->code() == 0;
    }
    session->Close(absl::NotFoundError("closed"));
  }
  const server::Budgets& budgets = tenant->budgets();
  const auto limit =
      std::chrono::steady_clock::now() + std::chrono::seconds(15);
  while (tenant.use_count() > 1 || tenant->memory()->used() > 0 ||
         budgets.buffers->used() > 0 || budgets.queued_bytes->used() > 0 ||
         budgets.shared_bytes->used() > 0) {
    FUZZ_CHECK(std::chrono::steady_clock::now() < limit);
    std::this_thread::yield();
  }
  world.CheckBystander();
  return any_worked;
}

}  // namespace polaris::fuzz
