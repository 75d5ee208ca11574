#ifndef VIRTUAL_CARD_CARD_NAME_H_
#define VIRTUAL_CARD_CARD_NAME_H_

#include <string>

namespace polaris::virtual_card {

// The platform that this program's emconfig.json names, or nothing. The file is
// looked for in $EMCONFIG_PATH, beside the program, in the working folder, and
// then in `folder`, where the stand-ins for Vitis's tools leave one.
std::string PlatformInEmconfig(const char* folder);

}  // namespace polaris::virtual_card

#endif  // VIRTUAL_CARD_CARD_NAME_H_
