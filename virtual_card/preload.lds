/* What the preloaded library replaces in the program that it is loaded into. */
{
  global:
    __lxstat*; __open*_2; __xstat*; access; close; fopen*; getenv; ioctl; lstat*; mmap; open*; poll; realpath; stat*;
    secure_getenv;
    clCreateUserEvent; clEnqueue*; clGetExtensionFunctionAddressForPlatform; clSetEventCallback;
    _ZN3xrt2bo4copyERKS0_mmm;
    _ZNK3xrt2bo7addressEv; xrtBOAddress; xclGetMemObjDeviceAddress;
    _ZN3xrt7runlist*; _ZNK3xrt7runlist*;
  local: *;
};
