// g++ ignores HLS pragmas, and C++ constructs a static object once. This
// changes a kernel's source where hardware does otherwise.
#ifndef PACK_REWRITER_H_
#define PACK_REWRITER_H_

#include <string>

namespace polaris::pack {

// Takes and returns preprocessed C++, and keeps each line where it is. Text
// that has not included our hls_stream.h is left alone.
// - A block with `#pragma HLS dataflow` tells the worker of its stages.
// - A static hls::task is given its arguments each time that it is passed.
// - An hls::stream with no name gets that of its variable.
std::string RewriteForEmulation(const std::string& preprocessed);

}  // namespace polaris::pack

#endif  // PACK_REWRITER_H_
