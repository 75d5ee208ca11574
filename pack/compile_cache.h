#ifndef PACK_COMPILE_CACHE_H_
#define PACK_COMPILE_CACHE_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/user_folders.h"
#include "pack/compiled.h"

namespace polaris::pack {

// The result of one compilation, kept in the user's cache. It is used again
// only while every file that the compiler read is unchanged.
class CompileCache {
 public:
  // `command` is all that decides the result, but for this machine's compiler
  // and the files' contents. `folders` are where headers are looked for.
  CompileCache(const std::vector<std::string>& command,
               const std::set<std::string>& folders);

  std::optional<Compiled> Find() const;
  // `files` are those that the compiler read, since this object was made.
  void Keep(const Compiled& compiled, const std::set<std::string>& files) const;

 private:
  const std::optional<CacheFolder> folder_ = CacheFolder::Open("kernels");
  const std::filesystem::file_time_type began_ =
      std::filesystem::file_time_type::clock::now();
  std::string name_;
};

}  // namespace polaris::pack

#endif  // PACK_COMPILE_CACHE_H_
