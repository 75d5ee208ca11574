#ifndef PACK_COMPILER_H_
#define PACK_COMPILER_H_

#include <initializer_list>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace polaris::pack {

// The words of a command line, or a list of names.
using Words = std::vector<std::string>;

// The oldest major version of g++ that has the options which packing uses.
inline constexpr int kOldestCompiler = 8;

// Prints a line for the user that does not report a failure.
void Note(absl::string_view message);

// Runs g++ and its tools, whose messages go straight to the user.
class Compiler {
 public:
  // `flags` are the -I and -D for each source.
  static absl::StatusOr<std::unique_ptr<Compiler>> Create(Words flags);
  // Removes the temporary files.
  ~Compiler();

  // A new name for a temporary file or folder.
  std::string Temporary(absl::string_view suffix);
  absl::StatusOr<std::string> WriteTemporary(absl::string_view suffix,
                                             const std::string& text);

  // Runs a program, and returns whether it succeeded. Fails if the program is
  // not installed.
  static absl::StatusOr<bool> Run(const Words& words, bool quiet = false);

  // Returns the major version of g++. Fails unless g++ finds the C++ library's
  // headers.
  absl::StatusOr<int> Version();

  // Runs g++ with the user's flags and `words`, and returns the file it made.
  // `source` is the user's file, for messages.
  absl::StatusOr<std::string> Make(const std::string& source,
                                   const Words& words);

  // Returns the preprocessed text. If a header is missing, says where to get
  // it.
  absl::StatusOr<std::string> Preprocess(const std::string& source,
                                         const Words& words);

  // The files that Preprocess() has read.
  const std::set<std::string>& files_read() const { return files_read_; }

 private:
  Compiler(Words flags, std::string folder)
      : flags_(std::move(flags)), folder_(std::move(folder)) {}

  std::string AdviseOnHeaders(const std::string& source, const Words& words);

  const Words flags_;
  const std::string folder_;
  int files_ = 0;
  std::set<std::string> files_read_;
  // 0 until it is known.
  int version_ = 0;
};

// The files that the line markers of preprocessed text name.
std::set<std::string> FilesIn(absl::string_view preprocessed);

// Concatenates the lists.
Words Join(std::initializer_list<Words> lists);

}  // namespace polaris::pack

#endif  // PACK_COMPILER_H_
