#ifndef SERVER_DEVICE_EMULATED_WORKER_SOURCE_LINES_H_
#define SERVER_DEVICE_EMULATED_WORKER_SOURCE_LINES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace polaris::server::emulated {

// The places in the user's sources, such as "vadd.cpp:12", of the instructions
// at these addresses and of the calls through which they were inlined. The
// innermost comes first. Libraries and their headers are left out.
std::vector<std::string> SourceLinesOf(std::span<const uintptr_t> addresses);

// Text such as " at vadd.cpp:12" for the call that returns there, or nothing.
std::string AtSourceLine(const void* return_address);

}  // namespace polaris::server::emulated

#endif  // SERVER_DEVICE_EMULATED_WORKER_SOURCE_LINES_H_
