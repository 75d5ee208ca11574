#include "client/compat/runtime.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "client/boundary/process.h"
#include "client/compat/report.h"

namespace polaris::compat {
namespace {

uintptr_t AddressOf(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

std::string Describe(const char* name, const void* pointer) {
  return absl::StrFormat("%s (%p)", name, pointer);
}

const char* KindName(BlockKind kind) {
  if (kind == BlockKind::kDevice) return "device";
  return kind == BlockKind::kHost ? "host" : "mapped";
}

// Throws for `what`, which was allocated on `home`, and is used in another
// session.
[[noreturn]] void RefuseOtherSession(const std::string& what,
                                     const Device& home, const Device& here) {
  try {
    home.CheckSession();
  } catch (const Error&) {
    throw Error(ErrorCode::kSessionLost,
                what + " was allocated in a session that is lost");
  }
  here.CheckSession();
  throw Error(
      ErrorCode::kNotSupported,
      absl::StrCat(what, " is on another daemon than ", here.info().server,
                   "; only polaris_memcpy works between daemons"));
}

absl::string_view Setting(const char* name) {
  return absl::StripAsciiWhitespace(
      absl::NullSafeStringView(std::getenv(name)));
}

bool IsOn(const char* variable) {
  const std::string value = Normalized(Setting(variable));
  bool on = value == "on";
  if (on || value.empty() || value == "off" || absl::SimpleAtob(value, &on))
    return on;
  Refuse(variable, " is ", Quoted(value), ", but must be 1 or 0");
}

std::shared_ptr<Context> NewContext(const Connection& connection, int device) {
  return std::make_shared<Context>(Context{{device, -1},
                                           connection.client.OpenDevice(device),
                                           connection.pipelined,
                                           connection.xclbin});
}

}  // namespace

Runtime& Runtime::Get() {
  if (const absl::Status status = internal::RefuseIfUnusable(); !status.ok()) {
    throw Error(ErrorCode::kUnavailable, std::string(status.message()));
  }
  static auto* const runtime = new Runtime;
  return *runtime;
}

Connection Runtime::Connect() {
  const uint64_t failures_before = connection_failures_;
  MutexLock lock(connect_mutex_);
  // A session that was opened after the last ones were closed would linger.
  if (connection_ && (connection_->client.is_pool() || internal::Exiting() ||
                      !connection_->client.lost())) {
    return *connection_;
  }
  connection_.reset();
  default_context_ = nullptr;
  // Threads that waited for an attempt share its failure.
  if (connection_failures_ != failures_before)
    std::rethrow_exception(connection_failure_);
  try {
    const bool pipelined = IsOn("POLARIS_PIPELINE");
    connection_ = {Client(), pipelined, std::string(Setting("POLARIS_XCLBIN"))};
  } catch (const Error&) {
    connection_failure_ = std::current_exception();
    ++connection_failures_;
    throw;
  }
  return *connection_;
}

void Runtime::Reset() {
  pipelined_calls_.DropIdle();
  MutexLock lock(connect_mutex_);
  connection_.reset();
  default_context_ = nullptr;
}

std::shared_ptr<Context> Runtime::CreateContext(int device) {
  std::shared_ptr<Context> context = NewContext(Connect(), device);
  MutexLock lock(mutex_);
  context->id = ++last_context_;
  contexts_[&context->visible].context = context;
  return context;
}

void Runtime::DestroyContext(const PolarisContext* visible) {
  Registration registration;
  std::vector<Blocks::node_type> blocks;
  {
    MutexLock lock(mutex_);
    registration = std::move(RegistrationOf(visible));
    contexts_.erase(visible);
    for (const uintptr_t start : registration.blocks) {
      blocks.push_back(blocks_.extract(start));
    }
  }
  Release(std::move(blocks), std::nullopt);
  pipelined_calls_.Close(registration.context->id);
}

std::shared_ptr<Context> Runtime::FindContext(const PolarisContext* visible) {
  MutexLock lock(mutex_);
  return RegistrationOf(visible).context;
}

std::shared_ptr<Context> Runtime::DefaultContext() {
  const Connection connection = Connect();
  // Connect() has checked a lone daemon's session. A pool checks its own as it
  // opens the device, and may then move it.
  if (connection.client.is_pool()) return NewContext(connection, 0);
  MutexLock lock(connect_mutex_);
  if (!default_context_)
    default_context_ = NewContext(connection_.value_or(connection), 0);
  return default_context_;
}

void* Runtime::Allocate(const Context& context, const PolarisContext* owner,
                        BlockKind kind, uint64_t size) {
  Block block{kind, size,    owner, context.device, context.pipelined,
              {},   nullptr, {}};
  uintptr_t start = 0;
  if (kind == BlockKind::kHost) {
    block.host = context.device.MallocHost(size);
    start = AddressOf(block.host.data());
  } else {
    block.buffer = context.device.Malloc(size);
  }
  if (kind == BlockKind::kMapped) {
    block.mirror = std::make_shared<Mirror>(context.device, size);
    start = AddressOf(block.mirror->data());
  }
  MutexLock lock(mutex_);
  Registration* registration = owner ? &RegistrationOf(owner) : nullptr;
  if (kind == BlockKind::kDevice) start = addresses_.Take(size);
  blocks_.emplace(start, std::move(block));
  if (registration) registration->blocks.insert(start);
  return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
}

void Runtime::Free(const PolarisContext* owner, BlockKind kind,
                   const void* pointer) {
  std::vector<Blocks::node_type> blocks;
  PipelinedCalls::ContextId context = 0;
  {
    MutexLock lock(mutex_);
    Registration* registration = owner ? &RegistrationOf(owner) : nullptr;
    if (pointer == nullptr) return;
    const auto found = blocks_.find(AddressOf(pointer));
    if (found == blocks_.end() || found->second.kind != kind) {
      Refuse(Describe("the pointer", pointer),
             " is not the start of a live block of ", KindName(kind),
             " memory");
    }
    if (found->second.owner != owner) {
      Refuse(Describe("the block", pointer),
             " was allocated by another context, which alone can free it");
    }
    if (registration) {
      registration->blocks.erase(found->first);
      context = registration->context->id;
    }
    blocks.push_back(blocks_.extract(found));
  }
  const bool pipelined = blocks[0].mapped().pipelined;
  Release(std::move(blocks), pipelined ? std::optional(context) : std::nullopt);
}

Target Runtime::Resolve(const Context& context, const char* name,
                        const void* pointer, bool any_daemon) {
  if (pointer == nullptr) Refuse(name, " is null");
  const uintptr_t address = AddressOf(pointer);
  MutexLock lock(mutex_);
  if (auto found = blocks_.upper_bound(address); found != blocks_.begin()) {
    const auto& [start, block] = *--found;
    const uint64_t offset = address - start;
    if (offset <= block.size && block.kind != BlockKind::kHost) {
      const bool elsewhere =
          block.device.info().server != context.device.info().server;
      if (block.device.session_id() != context.device.session_id() &&
          !(any_daemon && elsewhere)) {
        RefuseOtherSession(Describe(name, pointer), block.device,
                           context.device);
      }
      return {block.buffer, offset, block.size - offset, block.mirror};
    }
  }
  Refuse(Describe(name, pointer),
         addresses_.Contains(address)
             ? " is in no live block: it was freed, or points past an end"
             : " is not a device pointer");
}

bool Runtime::IsInDoubt(const void* pointer) {
  MutexLock lock(mutex_);
  auto found = blocks_.upper_bound(AddressOf(pointer));
  if (found == blocks_.begin()) return false;
  const auto& [start, block] = *--found;
  return AddressOf(pointer) - start < block.size && block.mirror &&
         block.mirror->distrusted();
}

void Runtime::CheckOnHost(const char* name, const void* pointer) {
  if (pointer == nullptr) Refuse("the host pointer is null: ", name);
  MutexLock lock(mutex_);
  if (addresses_.Contains(AddressOf(pointer))) {
    Refuse(Describe(name, pointer),
           " is a device pointer, where host memory is needed");
  }
}

Runtime::Registration& Runtime::RegistrationOf(const PolarisContext* visible) {
  if (visible == nullptr) Refuse("the context is null");
  const auto found = contexts_.find(visible);
  if (found == contexts_.end()) {
    Refuse(Describe("the context", visible),
           " was destroyed, or is not from polaris_create_context");
  }
  return found->second;
}

void Runtime::Release(std::vector<Blocks::node_type> blocks,
                      std::optional<PipelinedCalls::ContextId> queued_by) {
  std::vector<Buffer> buffers;
  for (Blocks::node_type& block : blocks) {
    if (block.mapped().kind == BlockKind::kHost) continue;
    pipelined_calls_.Forget(block.key());
    buffers.push_back(std::move(block.mapped().buffer));
  }
  if (buffers.empty()) return;
  const Device& device = blocks[0].mapped().device;
  if (queued_by) {
    device.CheckSession();
    for (Buffer& buffer : buffers)
      pipelined_calls_.Free(*queued_by, std::move(buffer));
  } else {
    device.CreateQueue().Free(std::move(buffers));
  }
  // Not reached when the session is lost: its addresses are never issued again.
  MutexLock lock(mutex_);
  for (const Blocks::node_type& block : blocks) {
    if (block.mapped().kind != BlockKind::kDevice) continue;
    addresses_.Give(block.key(), block.mapped().size);
  }
}

}  // namespace polaris::compat
