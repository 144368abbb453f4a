model:
  name: transformer
  src_vocab_size: 20
  d_model: 12
  d_kv: 4
  d_ff: 16
  num_heads: 2
  encoder_num_hidden_layers: 1
  decoder_num_hidden_layers: 1
  src_max_position_embeddings: 8
  tgt_max_position_embeddings: 8
  dropout_rate: 0.0
  position_embedding_type: fixed
  norm_type: layernorm
  use_pre_encoder_decoder_layer_norm: false
  use_ffn_bias: true
  use_transformer_initialization: true
  mlm_loss_scaling: precomputed_num_masked
