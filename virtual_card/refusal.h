// Each of these functions fails the current driver call with an errno, by
// throwing std::system_error.
#ifndef VIRTUAL_CARD_REFUSAL_H_
#define VIRTUAL_CARD_REFUSAL_H_

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "virtual_card/report.h"

namespace polaris::virtual_card {

[[noreturn]] inline void Refuse(int error) {
  throw std::system_error(error, std::generic_category());
}

// Also tells the user why, where the real driver would write to dmesg.
[[noreturn]] inline void Refuse(int error, absl::string_view why) {
  Report(Severity::kNotice, why);
  Refuse(error);
}

// For a feature that only a real card has. This fails the whole run, since XRT
// may hide the errno.
[[noreturn]] inline void Unsupported(absl::string_view what) {
  Report(Severity::kFailure,
         absl::StrCat("a virtual card does not support ", what));
  Refuse(EOPNOTSUPP);
}

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_REFUSAL_H_
