model:
  name: vision_transformer
  num_classes: 5
  hidden_size: 12
  num_heads: 2
  num_hidden_layers: 1
  filter_size: 16
  image_size:
  - 6
  - 8
  patch_size:
  - 2
  - 4
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  use_conv_patchified_embedding: true
  norm_first: false
  use_post_embed_layer_norm: true
