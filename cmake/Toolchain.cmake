# How everything is compiled, alike under `./dev`, pip and plain CMake, so that each finds the others' objects in ccache.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINKER_TYPE LLD)
set(CMAKE_POSITION_INDEPENDENT_CODE ON) # the rooms go into the Python module too
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE} base_dir=${PROJECT_SOURCE_DIR})
endif()

# A compiler takes up to 2 GiB.
cmake_host_system_information(RESULT memory_mib QUERY TOTAL_PHYSICAL_MEMORY)
math(EXPR compilers "(${memory_mib} + 1024) / 2048")
if(compilers GREATER 0)
  set_property(GLOBAL APPEND PROPERTY JOB_POOLS compilers=${compilers})
  set(CMAKE_JOB_POOL_COMPILE compilers)
endif()

# For `./dev sanitize` and `./dev fuzz`. The libraries that we link are not instrumented, and MLIR's headers would
# mark memory that its library then uses unmarked, so only some targets are.
set(WAFERLOOM_SANITIZERS "" CACHE STRING "The value of -fsanitize=")
set(WAFERLOOM_SANITIZED "" CACHE STRING "The targets to compile with them, without the prefix waferloom_")
if(WAFERLOOM_SANITIZERS)
  add_link_options(-fsanitize=${WAFERLOOM_SANITIZERS})
endif()

function(waferloom_sanitize_if_asked target)
  string(REGEX REPLACE "^waferloom_" "" name ${target})
  if(name IN_LIST WAFERLOOM_SANITIZED)
    # GCC's guesses at uninitialised values and bounds go wrong in instrumented code.
    target_compile_options(${target} PRIVATE -fsanitize=${WAFERLOOM_SANITIZERS} -fno-sanitize-recover=all
      -fno-omit-frame-pointer -O1 -g1 -Wno-error)
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
  endif()
endfunction()
