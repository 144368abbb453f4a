waferloom_room(support
  SOURCES files.cpp mistakes.cpp signals.cpp text.cpp trial_run.cpp yaml.cpp yaml_scalars.cpp
  LIBRARIES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog yaml-cpp::yaml-cpp)
