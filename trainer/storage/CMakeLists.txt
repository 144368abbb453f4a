waferloom_room(storage
  SOURCES hdf5.cpp mdl_reader.cpp mdl_writer.cpp safetensors.cpp state.cpp state_file.cpp
  USES support
  LIBRARIES torch HighFive::HighFive ZLIB::ZLIB ${LZ4_LIBRARY}
  HEADERS_FROM ATen c10)
