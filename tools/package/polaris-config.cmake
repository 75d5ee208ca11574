# find_package(polaris) gives the target polaris::polaris.
if(NOT TARGET polaris::polaris)
  # CMake may have come through a link, such as /lib for /usr/lib.
  get_filename_component(_polaris_prefix "${CMAKE_CURRENT_LIST_FILE}" REALPATH)
  get_filename_component(_polaris_prefix "${_polaris_prefix}/../../../.." ABSOLUTE)
  add_library(polaris::polaris SHARED IMPORTED)
  set_target_properties(polaris::polaris PROPERTIES
    IMPORTED_LOCATION "${_polaris_prefix}/lib/libpolaris.so.1"
    IMPORTED_SONAME "libpolaris.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_polaris_prefix}/include")
  unset(_polaris_prefix)
endif()
