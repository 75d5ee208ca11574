#ifndef SERVER_DEVICE_EMULATED_WORKER_STATICS_H_
#define SERVER_DEVICE_EMULATED_WORKER_STATICS_H_

#include <string>
#include <string_view>
#include <vector>

namespace polaris::server::emulated {

// The static variables of a shared object that has just been loaded.
class Statics {
 public:
  // `library` is what dlopen() gave for `path`.
  Statics(const std::string& path, void* library);

  // False only if they are sure to be as they were.
  bool MayHaveChanged() const;

 private:
  struct Section {
    std::string_view now;
    std::string at_first;
  };

  // It has variables of its own, which may point to memory elsewhere.
  bool untracked_ = true;
  std::vector<Section> sections_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STATICS_H_
