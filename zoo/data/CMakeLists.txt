waferloom_room(data
  SOURCES
    array_data.cpp bert_data.cpp checked_data.cpp csv_rows.cpp data_config.cpp flat_arrays.cpp hdf5_arrays.cpp
    hdf5_data.cpp idx.cpp mnist_data.cpp numpy_random.cpp preprocess.cpp random_data.cpp selections.cpp
    shard_writer.cpp shards.cpp source.cpp text_bytes.cpp text_data.cpp tokenizer.cpp unread_data.cpp
  USES trainer
  LIBRARIES Crc32c::crc32c ${PCRE2_LIBRARY})
