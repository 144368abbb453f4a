waferloom_room(support
  SOURCES files.cpp text.cpp yaml.cpp
  LIBRARIES fmt::fmt spdlog::spdlog yaml-cpp::yaml-cpp)
