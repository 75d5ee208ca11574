// The source of a kernel's entry point, as xclbin/packed.h defines it. It is
// compiled after the user's preprocessed source, in the same translation unit.
#ifndef PACK_ENTRY_POINT_H_
#define PACK_ENTRY_POINT_H_

#include <string>

#include "pack/dwarf.h"
#include "xclbin/metadata.h"

namespace polaris::pack {

std::string EntryInC(const Function& function, const xclbin::Kernel& kernel);

// Code that makes the compiler describe the types of the function's parameters.
std::string ProbeOfTypes(const Function& function);

// What the entry points of C++ need once.
std::string CppAdapters();

// `overloaded` says that other functions of the source have the same name.
std::string EntryInCpp(const Function& function, const xclbin::Kernel& kernel,
                       bool overloaded);

}  // namespace polaris::pack

#endif  // PACK_ENTRY_POINT_H_
