// Numbers and strings in a row of bytes. A number has 32 bits, little-endian. A
// string is a number and that many bytes, and a list a number and its items.
#ifndef BASE_FIELDS_H_
#define BASE_FIELDS_H_

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace polaris {

class FieldWriter {
 public:
  void Number(uint32_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void Text(absl::string_view text) {
    Number(text.size());
    bytes_.append(text.data(), text.size());
  }
  void Texts(const std::vector<std::string>& texts) {
    Number(texts.size());
    for (const std::string& text : texts) Text(text);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Safe on any bytes. Past their end it gives zeros and empty strings.
class FieldReader {
 public:
  explicit FieldReader(absl::string_view bytes) : rest_(bytes) {}

  uint32_t Number() {
    uint32_t number = 0;
    const absl::string_view bytes = Take(sizeof number);
    if (!bytes.empty()) std::memcpy(&number, bytes.data(), sizeof number);
    return number;
  }
  absl::string_view View() { return Take(Number()); }
  std::string Text() { return std::string(View()); }

  // The length of a list, which the remaining bytes could hold.
  uint32_t Count() {
    const uint32_t count = Number();
    cut_short_ |= count > rest_.size() / sizeof count;
    return cut_short_ ? 0 : count;
  }
  std::vector<std::string> Texts() {
    std::vector<std::string> texts(Count());
    for (std::string& text : texts) text = Text();
    return texts;
  }

  // Whether anything was asked for that the bytes did not have.
  bool cut_short() const { return cut_short_; }

 private:
  absl::string_view Take(size_t size) {
    cut_short_ |= size > rest_.size();
    if (cut_short_) return {};
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  absl::string_view rest_;
  bool cut_short_ = false;
};

}  // namespace polaris

#endif  // BASE_FIELDS_H_
