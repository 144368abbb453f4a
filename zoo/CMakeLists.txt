waferloom_room(zoo
  SOURCES
    fc_mnist.cpp gpt2.cpp gpt2_config.cpp idx.cpp layers.cpp legacy_layout.cpp mnist_data.cpp run_config.cpp
    sample_text.cpp text_data.cpp
  USES trainer
  LIBRARIES Crc32c::crc32c)
