// A program with a gRPC, an OpenSSL and a copy of our .proto of its own, which
// loads libpolaris late. neighbour_test.sh builds it with the machine's g++.
#include <dlfcn.h>
#include <grpcpp/grpcpp.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "polaris/v1/accelerator.grpc.pb.h"

namespace {

// What a library could change in the process by being loaded.
std::string ProcessState() {
  std::ostringstream state;
  for (char** entry = environ; *entry != nullptr; ++entry) state << *entry;
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    state << reinterpret_cast<void*>(action.sa_handler);
  }
  for (const char* folder : {"/proc/self/task", "/proc/self/fd"}) {
    state << std::distance(std::filesystem::directory_iterator(folder), {});
  }
  return state.str();
}

int CountDevicesWithOwnGrpc() {
  std::ostringstream authority;
  authority << std::ifstream(std::getenv("POLARIS_TLS_CA")).rdbuf();
  const auto stub = polaris::v1::Accelerator::NewStub(
      grpc::CreateChannel(std::getenv("POLARIS_SERVER"),
                          grpc::SslCredentials({authority.str(), "", ""})));
  grpc::ClientContext context;
  polaris::v1::ListDevicesResponse listing;
  const bool answered = stub->ListDevices(&context, {}, &listing).ok();
  // This needs the .proto to be registered.
  return answered && !listing.DebugString().empty() ? listing.devices_size()
                                                    : -1;
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::string before = ProcessState();
  void* const library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    std::cout << dlerror() << "\n";
    return 1;
  }
  std::cout << (ProcessState() == before ? "unchanged" : "changed");

  OPENSSL_init_ssl(0, nullptr);
  OPENSSL_atexit([] { std::cout << ", OpenSSL cleans up" << std::flush; });
  std::cout << ", own gRPC " << CountDevicesWithOwnGrpc();
  const auto list = reinterpret_cast<int (*)(int*, int)>(
      dlsym(library, "polaris_get_devices"));
  int devices[4] = {};
  std::cout << ", library " << list(devices, std::size(devices));
  std::cout << ", own gRPC " << CountDevicesWithOwnGrpc();
  return 0;
}
