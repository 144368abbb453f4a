find_package(GTest REQUIRED)
find_program(LIT lit REQUIRED)
find_program(PYTHON python REQUIRED)

# Few executables, since each costs its headers' compile time.
function(waferloom_test_executable name room)
  add_executable(${name} helpers/main.cpp ${ARGN})
  waferloom_configure(${name})
  target_link_libraries(${name} PRIVATE waferloom::${room} GTest::gmock)
  target_compile_definitions(${name} PRIVATE WAFERLOOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # The time goes into the code under test, so optimising the tests themselves would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
endfunction()

waferloom_test_executable(core-tests bench
  ir/executable_file_test.cpp ir/layout_test.cpp ir/wafer_test.cpp passes/cost_test.cpp passes/evictions_test.cpp
  passes/lowering_test.cpp passes/placer_test.cpp simulator/cycle_engine_test.cpp simulator/engine_test.cpp
  simulator/products_test.cpp support/float_format_test.cpp support/text_file_test.cpp
  support/trial_run_test.cpp support/yaml_test.cpp
  tools/bench_test.cpp)
waferloom_test_executable(torch-tests zoo
  frontend/lowering_test.cpp frontend/tracing_test.cpp runtime/report_test.cpp trainer/checkpoint_test.cpp
  trainer/joined_test.cpp trainer/matches_cpu_test.cpp trainer/pipeline_test.cpp trainer/placement_test.cpp
  trainer/precision_test.cpp trainer/random_graphs_test.cpp trainer/sram_saving_test.cpp
  trainer/storage_test.cpp trainer/trainer_test.cpp trainer/update_test.cpp)
waferloom_test_executable(zoo-tests zoo
  trainer/config_test.cpp trainer/launch_test.cpp trainer/sparsity_test.cpp zoo/data_test.cpp zoo/models_test.cpp
  zoo/runs_test.cpp)
target_link_libraries(zoo-tests PRIVATE waferloom::contest)

# Only `./dev fuzz` builds it, with Clang.
add_executable(fuzz-readers EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/readers.cpp)
waferloom_configure(fuzz-readers)
target_link_libraries(fuzz-readers PRIVATE waferloom::contest waferloom::zoo)
target_link_options(fuzz-readers PRIVATE -fsanitize=fuzzer)

# Whole suites share a process, and so the kernels that it has compiled.
add_test(NAME core COMMAND core-tests --gtest_filter=-LongSweep*)
add_test(NAME equivalence COMMAND torch-tests --gtest_filter=Equivalence*)
add_test(NAME cycle COMMAND torch-tests --gtest_filter=Cycle*)
add_test(NAME sram COMMAND torch-tests --gtest_filter=SramSaving*)
add_test(NAME pipeline COMMAND torch-tests --gtest_filter=Pipeline*)
add_test(NAME placement COMMAND torch-tests --gtest_filter=Determinism*:Engines*:Placement*)
add_test(NAME training COMMAND torch-tests
  --gtest_filter=-Equivalence*:Cycle*:Pipeline*:SramSaving*:Determinism*:Engines*:Placement*:LongSweep*)
add_test(NAME zoo COMMAND zoo-tests)
add_test(NAME core-sweeps COMMAND core-tests --gtest_filter=LongSweep*)
add_test(NAME sweeps COMMAND torch-tests --gtest_filter=LongSweep*)
set_tests_properties(core-sweeps sweeps PROPERTIES LABELS long)
# What `./dev sanitize` runs.
set_tests_properties(core cycle equivalence pipeline placement sram PROPERTIES LABELS engines)
# Tests run side by side, where OpenMP's spinning idle threads would starve the others.
set_tests_properties(cycle equivalence pipeline placement sram training sweeps zoo PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
# glibc then overwrites what is freed, so that a dangling reference fails every time.
set_property(TEST core core-sweeps cycle equivalence pipeline placement sram training sweeps zoo
  APPEND PROPERTY ENVIRONMENT MALLOC_PERTURB_=165)

add_test(NAME lit COMMAND ${LIT} --verbose --workers 1 --param build=${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR})

# These start `waferloom` as a process, to signal it, to kill it and to read its files with other tools.
function(waferloom_process_test name)
  add_test(NAME ${name} COMMAND ${PYTHON} -B -m unittest ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tools)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "OMP_NUM_THREADS=1;WAFERLOOM=$<TARGET_FILE:waferloom>;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endfunction()
waferloom_process_test(processes processes_test.Survival processes_test.Files)
waferloom_process_test(kills processes_test.RandomKills)
waferloom_process_test(ranks ranks_test)
waferloom_process_test(data data_test)
waferloom_process_test(strangers strangers_test)
waferloom_process_test(docs docs_test)
waferloom_process_test(configs configs_test.Examples configs_test.StockFiles)
waferloom_process_test(stock configs_test.StockFilesTraced)
waferloom_process_test(compiles compile_test.MicroBatches compile_test.Estimates compile_test.Misfits compile_test.Cache
  compile_test.Routing compile_test.PublishedRuns)
waferloom_process_test(pipelines pipeline_test.Pipelines pipeline_test.FullSize)
waferloom_process_test(place place_test)
waferloom_process_test(reports report_test)
waferloom_process_test(page page_test)
set_tests_properties(page PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped")
waferloom_process_test(stock-compiles configs_test.StockFilesCompiled)
waferloom_process_test(stock-routes configs_test.StockFileRouted)
waferloom_process_test(hardware compile_test.AgainstHardware)
set_tests_properties(stock-compiles stock-routes PROPERTIES TIMEOUT 3600)
set_tests_properties(hardware kills stock stock-compiles stock-routes PROPERTIES LABELS long)

add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check.sh)
set_tests_properties(install PROPERTIES LABELS long TIMEOUT 3600)

# The Python package, in two halves that run side by side.
function(waferloom_python_test name)
  add_test(NAME ${name} COMMAND ${PYTHON} -B -m pytest --quiet ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(${name} PROPERTIES TIMEOUT 3600
    ENVIRONMENT "OMP_NUM_THREADS=1;HF_HUB_OFFLINE=1;PYTHONDONTWRITEBYTECODE=1;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endfunction()
waferloom_python_test(python-models -m "not long" models_test.py ops_test.py)
waferloom_python_test(python --ignore models_test.py --ignore ops_test.py)
waferloom_python_test(python-sweeps -m long)
set_tests_properties(python-sweeps PROPERTIES LABELS long)
