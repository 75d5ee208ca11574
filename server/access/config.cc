#include "server/access/config.h"

#include <openssl/sha.h>

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "polaris/v1/config.pb.h"
#include "proto/text_format.h"

namespace polaris::server {
namespace {

using Places = google::protobuf::TextFormat::ParseInfoTree;

constexpr size_t kLongestName = 63;
constexpr uint32_t kHighestWeight = 10'000;

std::string FieldsOf(const google::protobuf::Descriptor& type) {
  std::string names;
  for (int i = 0; i < type.field_count(); ++i) {
    absl::StrAppend(&names, i == 0 ? "" : ", ", type.field(i)->name());
  }
  return names;
}

template <typename... Parts>
absl::Status Bad(size_t line, const Parts&... parts) {
  return Invalid("line ", line, ": ", parts...);
}

// Protobuf reports an unknown name or truth value at whatever follows it, which
// can be lines further on. Its complaint ends with the word, in quotes.
size_t LineOfWord(absl::string_view complaint, size_t reported,
                  absl::string_view text) {
  if (!absl::ConsumeSuffix(&complaint, "\".") ||
      absl::StartsWith(complaint, "Expected")) {
    return reported;
  }
  const absl::string_view word = complaint.substr(complaint.rfind('"') + 1);
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  for (size_t line = std::min(reported, lines.size()); line > 0; --line) {
    const absl::string_view whole = lines[line - 1];
    if (absl::StrContains(whole.substr(0, whole.find('#')), word)) return line;
  }
  return reported;
}

// Protobuf's messages quote the text, so each gives way to one of ours.
absl::Status WithoutQuotes(const absl::Status& failure,
                           absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(failure.message(), absl::MaxSplits(": ", 1));
  size_t line = 0;
  if (!absl::SimpleAtoi(absl::StripPrefix(parts.first, "line "), &line)) {
    return failure;
  }
  line = LineOfWord(parts.second, line, text);
  const std::pair<const char*, std::string> wordings[] = {
      {"Message type \"polaris.v1.Config\"",
       "there is no such field; the file has " +
           FieldsOf(*v1::Config::descriptor())},
      {"Message type", "there is no such field; a tenant has " +
                           FieldsOf(*v1::TenantConfig::descriptor())},
      {"Non-repeated field", "the field is set twice"},
      {"Expected string", "the value needs straight quotes around it"},
      {"Need space between", "the value needs straight quotes around it"},
      {"Interpreting non ascii",
       "there is a curly quote, or another character that is not ASCII"},
      {"String literals cannot", "a quote is not closed"},
      {"Multiline strings", "a quote is not closed"},
      {"Expected integer", "the value must be a whole number, with no quotes"},
      {"Integer out of range", "the number is too large"},
      {"Invalid value for boolean", "the value must be true or false"},
      {"Expected \":\"", "a colon must follow the field's name"},
  };
  for (const auto& [theirs, ours] : wordings) {
    if (absl::StartsWith(parts.second, theirs)) {
      return Bad(line, ours);
    }
  }
  return Bad(line,
             "it is not protobuf text format; check the braces and "
             "quotes, and start comments with #");
}

// Where the fields of one message stand.
class Lines {
 public:
  Lines(const Places& places, const google::protobuf::Descriptor& type,
        int start)
      : places_(places), type_(type), start_(start) {}

  // `index` is for a repeated field.
  int Of(const char* name, int index = -1) const {
    const auto* field = type_.FindFieldByName(name);
    // A list in brackets has one place for all its items.
    for (;; --index) {
      const int line = places_.GetLocation(field, index).line;
      if (line >= 0) return line + 1;
      if (index <= 0) return start_;
    }
  }

 private:
  const Places& places_;
  const google::protobuf::Descriptor& type_;
  const int start_;
};

bool IsName(absl::string_view name) {
  return !name.empty() && name.size() <= kLongestName &&
         std::all_of(name.begin(), name.end(), [](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains("-_.", c);
         });
}

absl::StatusOr<std::string> ReadHash(absl::string_view text, int line) {
  text = absl::StripAsciiWhitespace(text);
  // sha256sum prints a file's name after the hash.
  text = text.substr(0, text.find(' '));
  if (text.size() != 2 * SHA256_DIGEST_LENGTH ||
      !std::all_of(text.begin(), text.end(), absl::ascii_isxdigit)) {
    return Bad(line,
               "token_sha256 must be the 64 hexadecimal digits that sha256sum "
               "prints, and never the token itself");
  }
  std::string hash = absl::HexStringToBytes(text);
  for (const std::string& of_nothing : TokenHashes("")) {
    if (hash == of_nothing) return Bad(line, "it is an empty token's hash");
  }
  return hash;
}

absl::StatusOr<Tenant::Settings> ReadSettings(const v1::TenantConfig& tenant,
                                              const Lines& lines) {
  Tenant::Settings settings{.weight = tenant.has_weight() ? tenant.weight() : 1,
                            .administrator = tenant.administrator(),
                            .upload = tenant.upload(),
                            .sessions = tenant.has_sessions()
                                            ? tenant.sessions()
                                            : limits::kSessionsPerTenant,
                            .buffers = limits::kBuffersPerTenant,
                            .queued_bytes = limits::kQueuedBytesPerTenant,
                            .calls = limits::kCallsPerTenant,
                            .shared_regions = limits::kSharedRegionsPerTenant,
                            .shared_bytes = limits::kSharedBytesPerTenant,
                            .max_reservation = {}};
  if (settings.weight == 0 || settings.weight > kHighestWeight) {
    return Bad(lines.Of("weight"), "weight must be from 1 to ", kHighestWeight);
  }
  if (settings.sessions == 0 ||
      settings.sessions > limits::kSessionsPerTenant) {
    return Bad(lines.Of("sessions"), "sessions must be from 1 to ",
               limits::kSessionsPerTenant);
  }
  if (tenant.has_memory()) {
    const absl::StatusOr<uint64_t> memory = ParseByteSize(tenant.memory());
    if (!memory.ok()) {
      return Bad(lines.Of("memory"),
                 "memory must be a size, such as \"512MiB\" or \"8G\"");
    }
    settings.memory = *memory;
  }
  if (tenant.has_max_reservation()) {
    const absl::StatusOr<absl::Duration> longest =
        ParseDurationOrZero(tenant.max_reservation());
    if (!longest.ok() ||
        *longest > absl::FromChrono(limits::kLongestReservation)) {
      return Bad(
          lines.Of("max_reservation"),
          "max_reservation must be a time with its unit, such as \"30m\" "
          "or \"2h\", of at most ",
          limits::kLongestReservation.count(), "h");
    }
    settings.max_reservation = absl::ToChronoMilliseconds(*longest);
  }
  for (int i = 0; i < tenant.xclbin_size(); ++i) {
    constexpr absl::string_view kExtension = ".xclbin";
    absl::string_view name = absl::StripAsciiWhitespace(tenant.xclbin(i));
    if (absl::EndsWithIgnoreCase(name, kExtension)) {
      name.remove_suffix(kExtension.size());
    }
    if (name.empty() || name.find_first_of("/*") != absl::string_view::npos) {
      return Bad(lines.Of("xclbin", i),
                 "xclbin must be one file's name, with no folder or wildcard");
    }
    settings.xclbins.emplace(name);
  }
  return settings;
}

// Reads tenants, and remembers on which line each name and credential stood.
class TenantReader {
 public:
  absl::StatusOr<TenantEntry> Read(const v1::TenantConfig& tenant,
                                   const Lines& lines) {
    TenantEntry entry;
    entry.name = std::string(absl::StripAsciiWhitespace(tenant.name()));
    if (!IsName(entry.name)) {
      return Bad(lines.Of("name"), "a tenant needs a name of 1 to ",
                 kLongestName, " letters, digits, `-`, `_` and `.`");
    }
    RETURN_IF_ERROR(
        Claim(names_, Normalized(entry.name), lines.Of("name"), "this name"));
    const auto add = [&](const Credential& credential, int line,
                         const char* what) {
      entry.credentials.insert(credential);
      return Claim(credentials_, credential, line, what);
    };
    for (int i = 0; i < tenant.token_sha256_size(); ++i) {
      const int line = lines.Of("token_sha256", i);
      ASSIGN_OR_RETURN(const std::string hash,
                       ReadHash(tenant.token_sha256(i), line));
      RETURN_IF_ERROR(
          add({Credential::Kind::kToken, hash}, line, "this token_sha256"));
    }
    for (int i = 0; i < tenant.certificate_name_size(); ++i) {
      const int line = lines.Of("certificate_name", i);
      const std::string name(
          absl::StripAsciiWhitespace(tenant.certificate_name(i)));
      if (name.empty()) return Bad(line, "certificate_name is empty");
      RETURN_IF_ERROR(add({Credential::Kind::kCertificate, name}, line,
                          "this certificate_name"));
    }
    if (tenant.anonymous()) {
      RETURN_IF_ERROR(add({Credential::Kind::kAnonymous, ""},
                          lines.Of("anonymous"), "`anonymous: true`"));
    }
    ASSIGN_OR_RETURN(entry.settings, ReadSettings(tenant, lines));
    return entry;
  }

 private:
  template <typename Key>
  static absl::Status Claim(std::map<Key, int>& taken, const Key& key, int line,
                            const char* what) {
    const auto [first, fresh] = taken.emplace(key, line);
    if (fresh) return absl::OkStatus();
    return Bad(line, what, " is already on line ", first->second);
  }

  std::map<std::string, int> names_;
  std::map<Credential, int> credentials_;
};

}  // namespace

absl::StatusOr<std::vector<TenantEntry>> ParseConfig(absl::string_view text) {
  // As ParseTextFormat() does, so that its line numbers are those of `text`.
  const std::string with_line_feeds =
      absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  text = with_line_feeds;
  v1::Config config;
  Places places;
  if (const absl::Status status = ParseTextFormat(text, config, &places);
      !status.ok()) {
    return WithoutQuotes(status, text);
  }
  const Lines lines(places, *v1::Config::descriptor(), 1);
  if (config.version() != 1) {
    return Bad(lines.Of("version"),
               "this daemon reads only files that say `version: 1`");
  }
  const auto* field = v1::Config::descriptor()->FindFieldByName("tenant");
  TenantReader reader;
  std::vector<TenantEntry> entries(config.tenant_size());
  for (int i = 0; i < config.tenant_size(); ++i) {
    ASSIGN_OR_RETURN(
        entries[i],
        reader.Read(config.tenant(i), Lines(*places.GetTreeForNested(field, i),
                                            *v1::TenantConfig::descriptor(),
                                            lines.Of("tenant", i))));
  }
  return entries;
}

std::vector<std::string> TokenHashes(absl::string_view token) {
  std::vector<std::string> hashes;
  for (const char* ending : {"", "\n", "\r\n"}) {
    const std::string text = absl::StrCat(token, ending);
    std::string& hash = hashes.emplace_back(SHA256_DIGEST_LENGTH, '\0');
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(hash.data()));
  }
  return hashes;
}

}  // namespace polaris::server
