#ifndef TESTS_SUPPORT_TEXT_PROTO_H_
#define TESTS_SUPPORT_TEXT_PROTO_H_

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <concepts>
#include <string>

#include "absl/strings/substitute.h"

namespace polaris {

// A message in text format, with $0, $1 and so on replaced. It converts to
// whichever message type is wanted.
class Text {
 public:
  template <typename... Values>
  explicit Text(absl::string_view format, const Values&... values)
      : text_(absl::Substitute(format, values...)) {}

  template <typename Message>
  requires std::derived_from<Message, google::protobuf::Message>
  operator Message() const {  // NOLINT(google-explicit-constructor)
    Message message;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text_, &message))
        << text_;
    return message;
  }

 private:
  std::string text_;
};

}  // namespace polaris

#endif  // TESTS_SUPPORT_TEXT_PROTO_H_
