// What the model's cards and the processes that set them up agree on.
#ifndef TESTS_XRT_MODEL_PLATFORM_H_
#define TESTS_XRT_MODEL_PLATFORM_H_

#include <cstdint>

namespace polaris {

// A kernel that prints fills its printf buffer with this.
inline constexpr uint8_t kPrintedByte = 'P';

inline constexpr char kModelPlatform[] = "polaris_model_xdma_1_202210_1";

// In the cards' folder: the bytes of the last launch's server::WorkGroup.
inline constexpr char kWorkGroupFile[] = "work_group";

}  // namespace polaris

#endif  // TESTS_XRT_MODEL_PLATFORM_H_
