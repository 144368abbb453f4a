add_subdirectory(report)

waferloom_room(runtime
  SOURCES
    compile_cache.cpp compiler.cpp cycle_progress.cpp host_code_cache.cpp host_cost.cpp pe_census.cpp program_share.cpp
    rounding.cpp routine_compiler.cpp routine_loops.cpp simulated_wafer.cpp special_functions.cpp strategy_choice.cpp
  USES report
  LIBRARIES MLIRExecutionEngineShared OpenMP::OpenMP_CXX)
target_compile_definitions(waferloom_runtime PUBLIC WAFERLOOM_VERSION="${PROJECT_VERSION}")

# A saved executable is reused only by the compiler that made it. The digest is compiled apart, so that an edit to a pass
# does not rebuild this room.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS ../ir/*.cpp ../ir/*.h ../ir/*.td ../passes/*.cpp ../passes/*.h
  rounding.cpp routine_*.cpp special_functions.cpp ../simulator/routine_call.h)
set(digest ${CMAKE_CURRENT_BINARY_DIR}/compiler_digest.cpp)
add_custom_command(
  OUTPUT ${digest}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${compiler_sources}" -DOUTPUT=${digest} -P ${PROJECT_SOURCE_DIR}/cmake/DigestSources.cmake
  DEPENDS ${compiler_sources} ${PROJECT_SOURCE_DIR}/cmake/DigestSources.cmake
  COMMENT "Hashing the compiler's sources"
  VERBATIM)
target_sources(waferloom_runtime PRIVATE ${digest})
set_source_files_properties(${digest} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
