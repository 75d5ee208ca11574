// Files that people write in protobuf text format.
#ifndef PROTO_TEXT_FORMAT_H_
#define PROTO_TEXT_FORMAT_H_

#include <google/protobuf/text_format.h>

#include <string>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/protobuf_compat.h"

namespace polaris {

// A failure names its line. `places`, if given, gets where each field stands.
inline absl::Status ParseTextFormat(
    absl::string_view text, google::protobuf::Message& message,
    google::protobuf::TextFormat::ParseInfoTree* places = nullptr) {
  struct FirstError final : ParseErrorCollector {
    void OnError(int line, absl::string_view what) override {
      status.Update(Invalid("line ", line + 1, ": ", Printable(what)));
    }
    absl::Status status;
  } error;
  if (text.find('\0') != absl::string_view::npos) {
    return Invalid("it is not UTF-8 text; was it saved as UTF-16?");
  }
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(places);
  // The parser takes only \n as the end of a line, and so of a comment.
  const std::string clean = absl::StrReplaceAll(WithoutByteOrderMark(text),
                                                {{"\r\n", "\n"}, {"\r", "\n"}});
  if (!parser.ParseFromString(clean, &message)) {
    error.status.Update(Invalid("it is not in protobuf text format"));
  }
  return error.status;
}

}  // namespace polaris

#endif  // PROTO_TEXT_FORMAT_H_
