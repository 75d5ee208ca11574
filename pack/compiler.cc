#include "pack/compiler.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/algorithm/container.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "pack/headers.h"
#include "subprocess/child.h"

namespace polaris::pack {
namespace {

// As a shell reports it.
constexpr int kNoSuchProgram = 127;

// Ctrl-C ends g++ at once, and this program when its files have been removed.
void MaskInterrupt(int how) {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(how, &interrupt, nullptr);
}

bool Interrupted() {
  sigset_t pending;
  return sigpending(&pending) == 0 && sigismember(&pending, SIGINT) == 1;
}

}  // namespace

void Note(absl::string_view message) {
  absl::FPrintF(stderr, "polarisctl: %s\n", Printable(message));
}

std::set<std::string> FilesIn(absl::string_view preprocessed) {
  std::set<absl::string_view> escaped;
  for (const absl::string_view line : absl::StrSplit(preprocessed, '\n')) {
    const size_t open = line.find('"');
    if (!absl::StartsWith(line, "# ") || open == absl::string_view::npos)
      continue;
    escaped.insert(line.substr(open + 1, line.rfind('"') - open - 1));
  }
  std::set<std::string> files;
  for (const absl::string_view each : escaped) {
    std::string file;
    if (absl::CUnescape(each, &file) && !file.starts_with('<'))
      files.insert(file);
  }
  return files;
}

Words Join(std::initializer_list<Words> lists) {
  Words all;
  for (const Words& list : lists)
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

absl::StatusOr<std::unique_ptr<Compiler>> Compiler::Create(Words flags) {
  std::string folder = std::filesystem::absolute(
      std::filesystem::temp_directory_path() / "polaris-pack-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot make " + folder);
  }
  MaskInterrupt(SIG_BLOCK);
  return std::unique_ptr<Compiler>(
      new Compiler(std::move(flags), std::move(folder)));
}

Compiler::~Compiler() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  MaskInterrupt(SIG_UNBLOCK);
}

std::string Compiler::Temporary(absl::string_view suffix) {
  return absl::StrCat(folder_, "/", ++files_, suffix);
}

absl::StatusOr<std::string> Compiler::WriteTemporary(absl::string_view suffix,
                                                     const std::string& text) {
  std::string path = Temporary(suffix);
  if (std::ofstream(path) << text << std::flush) return path;
  return absl::ErrnoToStatus(errno, "cannot write " + path);
}

absl::StatusOr<bool> Compiler::Run(const Words& words, bool quiet) {
  if (Interrupted()) return absl::CancelledError("interrupted");
  const auto start = [&] {
    MaskInterrupt(SIG_UNBLOCK);
    if (quiet) dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    return Child::Exec(words);
  };
  ASSIGN_OR_RETURN(Child child, Child::Fork(start));
  const int status = *child.Wait();
  if (status != kNoSuchProgram) return status == 0;
  return absl::FailedPreconditionError(absl::StrCat(
      "packing needs ", words[0], " (on Debian, `apt-get install g++`)"));
}

absl::StatusOr<int> Compiler::Version() {
  if (version_ > 0) return version_;
  ASSIGN_OR_RETURN(const std::string source,
                   WriteTemporary(".cc", "#include <cstddef>\n__GNUC__\n"));
  const std::string output = Temporary(".ii");
  ASSIGN_OR_RETURN(
      const bool works,
      Run({"g++", "-E", "-P", "-o", output, source}, /*quiet=*/true));
  const std::string text = ReadWholeFile(output, kMiB).value_or("");
  const std::vector<absl::string_view> lines =
      absl::StrSplit(text, '\n', absl::SkipWhitespace());
  if (works && !lines.empty() && absl::SimpleAtoi(lines.back(), &version_)) {
    return version_;
  }
  return absl::FailedPreconditionError(
      "g++ does not compile C++; see `polarisctl doctor`");
}

absl::StatusOr<std::string> Compiler::Make(const std::string& source,
                                           const Words& words) {
  std::string output = Temporary(".o");
  ASSIGN_OR_RETURN(const bool made,
                   Run(Join({{"g++", "-o", output}, flags_, words})));
  if (made) return output;
  return Invalid(source, " does not build");
}

absl::StatusOr<std::string> Compiler::Preprocess(const std::string& source,
                                                 const Words& words) {
  const absl::StatusOr<std::string> output =
      Make(source, Join({words, {"-E", source}}));
  if (output.ok()) {
    ASSIGN_OR_RETURN(std::string text, ReadWholeFile(*output, kGiB));
    for (const std::string& file : FilesIn(text)) {
      if (!file.starts_with(folder_)) files_read_.insert(file);
    }
    return text;
  }
  if (!absl::IsInvalidArgument(output.status())) return output.status();
  return Invalid(output.status().message(), AdviseOnHeaders(source, words));
}

std::string Compiler::AdviseOnHeaders(const std::string& source,
                                      const Words& words) {
  // This lists the headers, and a missing one by the name in its #include.
  const std::string list = Temporary(".d");
  Run(Join({{"g++", "-M", "-MG", "-MF", list}, flags_, words, {source}}),
      /*quiet=*/true)
      .IgnoreError();
  const std::string headers = ReadWholeFile(list, kGiB).value_or("");
  const bool has_amd_headers =
      absl::c_any_of(flags_, [](const std::string& word) {
        return access((word + "/ap_int.h").c_str(), F_OK) == 0;
      });
  for (const absl::string_view header :
       absl::StrSplit(headers, absl::ByAnyChar(" \n"))) {
    const std::string advice = AdviseOnHeader(header, has_amd_headers);
    if (!advice.empty() && access(std::string(header).c_str(), F_OK) != 0) {
      return "; " + advice;
    }
  }
  return "";
}

}  // namespace polaris::pack
