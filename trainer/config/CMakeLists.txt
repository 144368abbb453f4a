waferloom_room(config
  SOURCES config.cpp reference.cpp registry.cpp types.cpp
  USES support)
