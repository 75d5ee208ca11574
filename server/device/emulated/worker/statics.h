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

  // False only if the variables are sure to have their initial values.
  bool MayHaveChanged() const;

 private:
  struct Section {
    std::string_view now;
    std::string at_first;
  };

  // The library has more variables than the start-up code's. They may point to
  // memory elsewhere, so comparing them would prove nothing.
  bool untracked_ = true;
  std::vector<Section> sections_;
};

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_STATICS_H_
