waferloom_room(models
  SOURCES
    activations.cpp attention.cpp bert.cpp blocks.cpp decoder.cpp decoder_config.cpp embeddings.cpp experts.cpp
    fc_mnist.cpp initializers.cpp layers.cpp losses.cpp model_config.cpp rotary.cpp t5.cpp transformer_config.cpp
    vit.cpp
  USES trainer)
