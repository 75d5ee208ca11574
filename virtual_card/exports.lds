/* The model's own code must not replace that of the program it is loaded into. */
{
  global:
    __open_2; access; close; fopen64; ioctl; lstat; lstat64; mmap; open; openat; opendir; poll;
    realpath; stat; stat64;
  local: *;
};
