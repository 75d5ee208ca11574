#ifndef VIRTUAL_CARD_WRITE_FILE_H_
#define VIRTUAL_CARD_WRITE_FILE_H_

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

namespace polaris::virtual_card {

// Throws as std::filesystem does, with the cause, such as a full disk.
inline void WriteFile(const std::filesystem::path& path,
                      const std::string& text) {
  if (std::ofstream(path) << text << std::flush) return;
  throw std::filesystem::filesystem_error(
      "cannot write", path, std::error_code(errno, std::generic_category()));
}

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_WRITE_FILE_H_
