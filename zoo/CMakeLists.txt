add_subdirectory(data)
add_subdirectory(models)

waferloom_room(zoo
  SOURCES legacy_layout.cpp phase_config.cpp run_config.cpp sample_text.cpp
  USES data models)

waferloom_room(train_commands
  SOURCES train_commands.cpp
  USES zoo
  LIBRARIES CLI11::CLI11)
