# find_package(waferloom) gives a target for each room, such as waferloom::trainer.
enable_language(C) # LLVM's package tests its own dependencies with a C compiler
include(${CMAKE_CURRENT_LIST_DIR}/Torch.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/waferloomTargets.cmake)
