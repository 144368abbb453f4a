waferloom_room(program
  SOURCES
    box.cpp einsum.cpp executable.cpp executable_file.cpp layout.cpp liveness.cpp pe_directory.cpp pe_program.cpp
    pe_verify_parts.cpp pe_verify_piece.cpp pe_verify_routes.cpp phases.cpp tiling.cpp timing.cpp verify.cpp
    verify_dataflow.cpp verify_instructions.cpp verify_phases.cpp verify_sram.cpp wafer.cpp
  USES support
  LIBRARIES nlohmann_json::nlohmann_json ZLIB::ZLIB)

waferloom_embed(${PROJECT_SOURCE_DIR}/wafers/*.yaml ir/program/shipped_wafers.inc)
