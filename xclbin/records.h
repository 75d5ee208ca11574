// Moves the structs of xclbin/format.h into and out of unaligned bytes.
#ifndef XCLBIN_RECORDS_H_
#define XCLBIN_RECORDS_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "xclbin/format.h"
#include "xclbin/limits.h"

namespace polaris::xclbin {

// The text in a fixed field, which may lack its final NUL.
template <size_t size>
absl::string_view FieldText(const char (&field)[size]) {
  return {field, strnlen(field, size)};
}

// `field` must be zeroed. Text that does not fit is cut.
template <size_t size>
void SetField(char (&field)[size], absl::string_view text) {
  std::copy_n(text.begin(), std::min(text.size(), size - 1), field);
}

// A table is a 32-bit count, then rows at their own alignment.
template <typename Row>
inline constexpr size_t kFirstRow = std::max(sizeof(int32_t), alignof(Row));

// An empty section has no rows. `things` names them in messages.
template <typename Row>
absl::StatusOr<std::vector<Row>> ReadTable(absl::string_view section,
                                           uint64_t limit,
                                           absl::string_view things) {
  if (section.empty()) return std::vector<Row>();
  uint32_t count = 0;
  if (section.size() < sizeof count) {
    return Invalid("the table of ", things, " is too short to hold a count");
  }
  std::memcpy(&count, section.data(), sizeof count);
  if (count == 0) return std::vector<Row>();
  if (kFirstRow<Row> + uint64_t{count} * sizeof(Row) > section.size()) {
    return Invalid(count, " ", things, " do not fit their table of ",
                   section.size(), " bytes");
  }
  RETURN_IF_ERROR(AtMost(limit, count, things));
  std::vector<Row> rows(count);
  std::memcpy(rows.data(), &section[kFirstRow<Row>], count * sizeof(Row));
  return rows;
}

template <typename Row>
std::string WriteTable(const std::vector<Row>& rows) {
  std::string section(kFirstRow<Row>, '\0');
  const uint32_t count = rows.size();
  std::memcpy(section.data(), &count, sizeof count);
  for (const Row& row : rows) {
    section.append(reinterpret_cast<const char*>(&row), sizeof row);
  }
  return section;
}

}  // namespace polaris::xclbin

#endif  // XCLBIN_RECORDS_H_
