#include "server/device/emulated/worker/unit_server.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <span>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/status.h"
#include "server/device/emulated/worker/crashes.h"
#include "server/device/emulated/worker/fixed_ranges.h"
#include "server/device/emulated/worker/replies.h"
#include "server/device/emulated/worker/streams/actor.h"
#include "server/device/emulated/worker/streams/design.h"

namespace polaris::server::emulated {
namespace {

// The descriptors of the next launch. Exits if the daemon has gone.
std::vector<Descriptor> ReceiveLaunch() {
  char byte = 0;
  ReceivedMessage message = ReceiveWithDescriptors<wire::kMostDescriptors>(
      wire::SocketOf(this_unit), &byte, 1);
  if (message.size != 1) _exit(0);
  if (message.lost_files) {
    FailWorkerUnless(CouldNot("receive its buffers", EMFILE));
  }
  return std::move(message.files);
}

// Puts the unit's streams in their places among the other arguments.
void InsertStreams(Unit& unit, std::vector<void*>& addresses) {
  for (Unit::Port& port : unit.ports) {
    addresses.insert(addresses.begin() + port.id,
                     static_cast<void*>(&port.stream));
  }
}

absl::Status RunLaunch(const KernelCode& code, Actor& actor, Mappings& mappings,
                       std::vector<Descriptor> files) {
  if (!files.empty()) RETURN_IF_ERROR(mappings.MapStaging(files[0]));
  std::byte* const staging = mappings.staging();
  const auto* const request = reinterpret_cast<const wire::Request*>(staging);
  const std::span fixed(reinterpret_cast<const wire::FixedRange*>(request + 1),
                        request->fixed_ranges);
  const std::span arguments(
      reinterpret_cast<const wire::Argument*>(fixed.data() + fixed.size()),
      request->arguments);
  const std::span regions(reinterpret_cast<const wire::Region*>(
                              arguments.data() + arguments.size()),
                          request->regions);
  RETURN_IF_ERROR(
      request->traced_region == wire::kNone
          ? mappings.Open(regions, files)
          : mappings.OpenToTrace(regions, files, request->traced_region));
  RETURN_IF_ERROR(OpenFixedRanges(fixed, files));
  // A bank's file holds other buffers too.
  files.clear();

  std::vector<void*> addresses(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const wire::Argument& argument = arguments[i];
    if (argument.kind == wire::Argument::Kind::kValue) {
      addresses[i] = staging + argument.offset;
    } else if (argument.kind == wire::Argument::Kind::kBuffer) {
      addresses[i] = mappings.start(argument.region) + argument.offset;
    } else if (argument.kind == wire::Argument::Kind::kAddress) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      addresses[i] = reinterpret_cast<void*>(argument.offset);
    }
  }
  InsertStreams(*actor.unit(), addresses);
  actor.BeginLaunch();
  absl::Status status = code.run(*request, arguments, addresses.data());
  actor.EndLaunch();
  mappings.Close();
  CloseFixedRanges();
  return status;
}

[[noreturn]] void RunFreely(const KernelCode& code, Actor& actor) {
  std::vector<void*> addresses;
  InsertStreams(*actor.unit(), addresses);
  while (true) {
    actor.BeginRound();
    FailWorkerUnless(code.run({}, {}, addresses.data()));
    actor.EndRound();
  }
}

}  // namespace

void ServeUnit(const wire::Setup& setup, const KernelCode& code,
               std::vector<Mappings>& mappings) {
  Unit& unit = Design::Get().unit(this_unit);
  Actor& actor = *unit.main;
  actor.AdoptThisThread();
  if (unit.free_running) RunFreely(code, actor);
  while (true) {
    std::vector<Descriptor> files = ReceiveLaunch();
    const Instant began = SteadyNow();
    // LLVM, inside PoCL, installs handlers of its own when it first compiles.
    if (setup.opencl) CatchCrashes(mappings, /*catch_division=*/false);
    FailWorkerUnless(
        RunLaunch(code, actor, mappings[this_unit], std::move(files)));
    std::cout.flush();
    std::fflush(nullptr);
    const bool has_state = code.has_state() || Design::Get().has_state();
    SendReply(
        this_unit,
        {.has_state = has_state, .nanoseconds = (SteadyNow() - began).count()},
        "");
  }
}

}  // namespace polaris::server::emulated
