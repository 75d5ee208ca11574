/* libpolaris exports its C names and nothing else. client/abi.txt records them. A release that adds some gives them a
   version of their own. */
POLARIS_1 {
  global: polaris_*;
  local: *;
};
