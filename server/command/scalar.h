// Turns an argument from the wire into the value that a kernel declares.
#ifndef SERVER_COMMAND_SCALAR_H_
#define SERVER_COMMAND_SCALAR_H_

#include <string>

#include "absl/status/statusor.h"
#include "polaris/v1/accelerator.pb.h"
#include "server/catalogue/expression.h"
#include "server/catalogue/signature.h"

namespace polaris::server {

// The `size` bytes of a parameter that is no buffer. A failure's message
// continues a sentence that begins with the argument's name.
absl::StatusOr<std::string> EncodeScalar(const v1::Argument& argument,
                                         const ArgumentType& type,
                                         uint32_t size);

// What a kernel sees in those bytes; 0 if the parameter is no integer.
Integer DecodeInteger(const std::string& bytes, const ArgumentType& type);

}  // namespace polaris::server

#endif  // SERVER_COMMAND_SCALAR_H_
