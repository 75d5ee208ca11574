#include "pack/compiled.h"

#include <openssl/sha.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/fields.h"
#include "base/status.h"
#include "xclbin/reader.h"
#include "xclbin/writer.h"

namespace polaris::pack {
namespace {

// docs/reference/vitis-tools.md defines the format.
constexpr absl::string_view kObjectMagic = "polaris object 1\n";

}  // namespace

std::string WriteObject(const Compiled& compiled) {
  xclbin::Metadata signatures;
  for (const Kernel& kernel : compiled.kernels) {
    signatures.kernels.push_back(kernel.signature);
  }
  xclbin::AssignAddresses(signatures);
  FieldWriter fields;
  fields.Text(xclbin::WritePacked(signatures, {compiled.modules}));
  for (const Kernel& kernel : compiled.kernels) {
    for (const std::vector<std::string>& ports : kernel.ports)
      fields.Texts(ports);
    for (const uint32_t size : kernel.word_sizes) fields.Number(size);
    fields.Text(kernel.source);
  }
  fields.Texts(compiled.notes);
  fields.Text(compiled.digest);
  return absl::StrCat(kObjectMagic, fields.bytes());
}

absl::StatusOr<Compiled> ReadObject(absl::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, kObjectMagic)) {
    return Invalid(
        absl::StartsWith(bytes, "PK")
            ? "it is an RTL kernel or one that Vitis compiled, which the "
              "emulated device cannot run; compile it from C++ under "
              "`polarisctl run --xrt`, or write a model of it in C++"
            : "it is not a kernel that this release of polarisctl can link");
  }
  FieldReader fields(bytes);
  const absl::string_view packed = fields.View();
  if (fields.cut_short()) return Invalid("it is cut short");
  ASSIGN_OR_RETURN(xclbin::Metadata signatures, xclbin::Read(packed));
  if (signatures.packed_version > xclbin::kPackedVersion) {
    return Invalid("a later release of polarisctl compiled it");
  }
  ASSIGN_OR_RETURN(xclbin::PackedCode code, xclbin::ReadPackedCode(packed));
  Compiled compiled;
  compiled.modules = std::move(code.modules);
  for (xclbin::Kernel& signature : signatures.kernels) {
    Kernel& kernel = compiled.kernels.emplace_back();
    kernel.ports.resize(signature.parameters.size());
    for (std::vector<std::string>& ports : kernel.ports) ports = fields.Texts();
    kernel.word_sizes.resize(signature.streams.size());
    for (uint32_t& size : kernel.word_sizes) size = fields.Number();
    kernel.source = fields.Text();
    kernel.signature = std::move(signature);
    kernel.signature.units.clear();
  }
  compiled.notes = fields.Texts();
  compiled.digest = fields.Text();
  if (fields.cut_short()) return Invalid("it is cut short");
  return compiled;
}

std::string DigestOf(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace polaris::pack
