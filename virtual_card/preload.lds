/* What the preloaded library replaces in the program that it is loaded into. */
{
  global:
    __lxstat; __lxstat64; __open_2; __xstat; __xstat64; access; close; fopen; fopen64; ioctl; lstat; lstat64;
    mmap; open; openat; opendir; poll; realpath; stat; stat64;
    clCreateUserEvent; clEnqueue*; clSetEventCallback;
    _ZN3xrt2bo4copyERKS0_mmm;
  local: *;
};
