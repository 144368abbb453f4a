waferloom_room(support
  SOURCES
    files.cpp json_limits.cpp mistakes.cpp own_folder.cpp parallel_for.cpp shipped_files.cpp signals.cpp terminal.cpp
    text.cpp text_file.cpp trial_run.cpp yaml.cpp yaml_limits.cpp yaml_scalars.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog yaml-cpp::yaml-cpp ${CMAKE_DL_LIBS})
target_link_libraries(waferloom_support PRIVATE TBB::tbb)

# Every room uses this one, so these reach whatever links any of them. libtorch names some of its libraries without a
# path, and the environment's must win over any that LD_LIBRARY_PATH has.
target_compile_features(waferloom_support PUBLIC cxx_std_20)
target_link_options(waferloom_support INTERFACE
  -L${TORCH_INSTALL_PREFIX}/lib LINKER:-rpath,${TORCH_INSTALL_PREFIX}/lib,--disable-new-dtags)
