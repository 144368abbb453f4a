add_subdirectory(bench)
add_subdirectory(contest)

# A compile builds and drops the whole IR for each attempt. glibc's heap then scatters the next one, and time grows faster
# than the model. Only the programs choose their allocator: the libraries leave that to whoever links them.
find_library(JEMALLOC jemalloc REQUIRED)

# waferloom_tool(<name> SOURCES <file>... LIBRARIES <target>...)
function(waferloom_tool name)
  cmake_parse_arguments(TOOL "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TOOL_SOURCES})
  waferloom_configure(${name})
  target_link_libraries(${name} PRIVATE ${JEMALLOC} ${TOOL_LIBRARIES})
endfunction()

waferloom_room(commands
  SOURCES
    bench_command.cpp checkpoint_command.cpp command_line.cpp config_command.cpp data_command.cpp place_command.cpp
    report_command.cpp
  USES bench contest train_commands)
waferloom_embed("${PROJECT_SOURCE_DIR}/examples/demo.yaml;${PROJECT_SOURCE_DIR}/examples/models/*.yaml"
  tools/shipped_examples.inc)

waferloom_tool(waferloom SOURCES waferloom.cpp LIBRARIES waferloom::commands)
waferloom_tool(waferloom-opt SOURCES waferloom_opt.cpp LIBRARIES waferloom::passes)
if(BUILD_TESTING)
  waferloom_tool(waferloom-bench SOURCES waferloom_bench.cpp LIBRARIES waferloom::bench waferloom::zoo)
endif()
