model:
  name: gpt2
  vocab_size: 20
  hidden_size: 12
  num_heads: 2
  num_hidden_layers: 1
  filter_size: 16
  max_position_embeddings: 1024
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  embedding_dropout_rate: 0.0
  attention_inner_dim: 20
  position_embedding_type: rotary
  rotary_dim: 8
  rope_theta: 1000.0
  pos_scaling_type: yarn
  pos_scaling_factor: 4.0
  pos_scaling_extra_args:
    original_max_position_embeddings: 256
  norm_type: biasless-layernorm
  nonlinearity: reglu
