# The device uses libtorch's inner interfaces, which change with every release, and its binary interface is not stable.
# The installed package reads this too.
set(WAFERLOOM_TORCH_VERSION 2.13.0)

find_package(Torch QUIET)
if(NOT Torch_FOUND OR NOT Torch_VERSION VERSION_EQUAL WAFERLOOM_TORCH_VERSION)
  set(waferloom_found "CMake finds none")
  if(Torch_FOUND)
    set(waferloom_found "${Torch_DIR} has ${Torch_VERSION}")
  endif()
  message(FATAL_ERROR "waferloom needs PyTorch ${WAFERLOOM_TORCH_VERSION}, and ${waferloom_found}. "
    "Work inside the environment of waferloom's environment.yml; docs/installing.md shows how.")
endif()
