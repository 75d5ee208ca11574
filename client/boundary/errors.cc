#include "client/boundary/errors.h"

#include <cstdlib>
#include <exception>
#include <new>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "client/boundary/process.h"

// One allocation, with the message behind it.
struct polaris_error_t {
  int code;
  const char* message;
};

namespace polaris::c_api {
namespace {

// No struct comes near this, so a larger size is a stray value.
constexpr size_t kLargestStruct = 4096;

// How long a thread stands still while another ends the process.
constexpr absl::Duration kExitTime = absl::Seconds(10);

ErrorCode CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return ErrorCode::kInvalidArgument;
    case absl::StatusCode::kUnimplemented:
      return ErrorCode::kNotSupported;
    case absl::StatusCode::kResourceExhausted:
      return ErrorCode::kResourceExhausted;
    case absl::StatusCode::kUnavailable:
      return ErrorCode::kUnavailable;
    case absl::StatusCode::kNotFound:
      return ErrorCode::kSessionLost;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return ErrorCode::kPermissionDenied;
    case absl::StatusCode::kDeadlineExceeded:
      return ErrorCode::kDeadlineExceeded;
    case absl::StatusCode::kDataLoss:
      return ErrorCode::kDataLost;
    case absl::StatusCode::kFailedPrecondition:
      return ErrorCode::kFailedPrecondition;
    default:
      return ErrorCode::kRuntime;
  }
}

constexpr int CodeInC(ErrorCode code) { return static_cast<int>(code) + 1; }
static_assert(CodeInC(ErrorCode::kInvalidArgument) ==
              POLARIS_ERROR_INVALID_ARGUMENT);
static_assert(CodeInC(ErrorCode::kFailedPrecondition) ==
              POLARIS_ERROR_FAILED_PRECONDITION);

// It needs no memory, and is never destroyed.
polaris_error_t out_of_memory = {POLARIS_ERROR_RESOURCE_EXHAUSTED,
                                 "this process is out of memory"};

polaris_error_t* NewError(ErrorCode code, const char* message) {
  const size_t size = std::strlen(message) + 1;
  auto* const error = static_cast<polaris_error_t*>(
      std::malloc(sizeof(polaris_error_t) + size));
  if (error == nullptr) return &out_of_memory;
  *error = {CodeInC(code),
            static_cast<char*>(std::memcpy(error + 1, message, size))};
  return error;
}

}  // namespace

polaris_error_t* Catch(absl::FunctionRef<void()> work) {
  const internal::ApiCallScope scope;
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return NewError(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return NewError(ErrorCode::kRuntime, error.what());
  }
}

void ThrowIfFailed(const absl::Status& status) {
  if (status.ok()) return;
  // Exit has closed the session under this thread. An exception that nobody
  // catches would turn that exit into an abort, so let the exit win.
  if (internal::LeftBehindByExit()) absl::SleepFor(kExitTime);
  throw Error(CodeOf(status), status.message().empty()
                                  ? status.ToString()
                                  : Printable(status.message()));
}

void RefuseNull(const char* what) {
  throw Error(ErrorCode::kInvalidArgument, absl::StrCat(what, " is null"));
}

std::vector<std::string> Texts(const char* const* texts, size_t count,
                               const char* what) {
  std::vector<std::string> all;
  for (const char* text : Items(texts, count, what)) {
    all.emplace_back(&NotNull(text, what));
  }
  return all;
}

void CheckStructSize(size_t size, const char* what) {
  if (size > 0 && size % sizeof(size_t) == 0 && size <= kLargestStruct) return;
  throw Error(ErrorCode::kInvalidArgument,
              absl::StrCat("the struct_size of ", what, " is ", size,
                           "; set it to the struct's sizeof"));
}

void CheckUnknownFields(std::span<const char> bytes, const char* what) {
  if (std::ranges::count(bytes, 0) == std::ssize(bytes)) return;
  throw Error(ErrorCode::kNotSupported,
              absl::StrCat(what, " has a field set that libpolaris ", kVersion,
                           " does not know; use a newer library"));
}

}  // namespace polaris::c_api

const char* polaris_version() { return polaris::kVersion; }

int polaris_error_code(const polaris_error_t* error) {
  return error == nullptr ? 0 : error->code;
}

const char* polaris_error_message(const polaris_error_t* error) {
  return error == nullptr ? "" : error->message;
}

void polaris_error_destroy(polaris_error_t* error) {
  if (error != &polaris::c_api::out_of_memory) std::free(error);
}
