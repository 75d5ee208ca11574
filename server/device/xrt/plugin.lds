{
  global: polaris_xrt_open_card;
  local: *;
};
