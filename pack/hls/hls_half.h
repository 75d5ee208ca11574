// AMD's hls_half.h, which its ap_int.h includes, in the form that needs none of
// Vitis's libraries.
#ifndef HLS_NO_XIL_FPO_LIB
#define HLS_NO_XIL_FPO_LIB
#endif

// `polarisctl run --xrt` links amd/ to AMD's headers.
#if __has_include("amd/hls_half.h")
#include "amd/hls_half.h"
#else
#include_next <hls_half.h>
#endif
