// Writes xclbin files that hold metadata and no bitstream. To add or change a
// section, pass the result through Unpack and Pack in xclbin/container.h.
#ifndef XCLBIN_WRITER_H_
#define XCLBIN_WRITER_H_

#include <string>

#include "xclbin/metadata.h"

namespace polaris::xclbin {

// Lays out banks, compute units and registers as Vitis would. Parameters are
// numbered in order around the streams, which keep their ids where they can. A
// group gets the address and size that its members span.
void AssignAddresses(Metadata& metadata);

// Returns a file that XRT accepts. Read() gives `metadata` back, provided that
// `metadata` keeps the promises in reader.h and fits the format:
// - ids and addresses are set, as by AssignAddresses;
// - bank sizes are whole KiB, and tags have at most 15 characters;
// - groups come after all other banks, and span neighbours that are in use;
// - the platform, and each "kernel:unit", has at most 63 characters;
// - no tag or type contradicts its kind. A number with no type is given one.
std::string Write(const Metadata& metadata);

// Returns the JSON of a kBuildSection, from which `xclbinutil --info` takes the
// kernels and their arguments. XRT and Read() do not need it.
std::string WriteBuildSection(const Metadata& metadata);

}  // namespace polaris::xclbin

#endif  // XCLBIN_WRITER_H_
