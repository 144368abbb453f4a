waferloom_room(program
  SOURCES
    box.cpp einsum.cpp executable.cpp executable_file.cpp layout.cpp liveness.cpp pe_directory.cpp pe_program.cpp
    pe_verify_parts.cpp pe_verify_routes.cpp tiling.cpp timing.cpp verify.cpp verify_dataflow.cpp
    verify_instructions.cpp verify_sram.cpp wafer.cpp
  USES support
  LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)

# The shipped wafers are compiled in, so that the command needs no files beside it.
file(GLOB wafer_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/wafers/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wafer_files})
foreach(path IN LISTS wafer_files)
  cmake_path(GET path STEM name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/ir/program/shipped_wafers.inc CONTENT "@entries@" @ONLY)
