#ifndef BASE_VERSION_H_
#define BASE_VERSION_H_

namespace polaris {

// The release. The package's pkg-config and CMake files take it from here.
inline constexpr char kVersion[] = "0.1.0";

}  // namespace polaris

#endif  // BASE_VERSION_H_
