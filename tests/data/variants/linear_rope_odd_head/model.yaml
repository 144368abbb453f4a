model:
  name: gpt2
  vocab_size: 20
  hidden_size: 10
  num_heads: 2
  num_hidden_layers: 1
  filter_size: 16
  max_position_embeddings: 8
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  embedding_dropout_rate: 0.0
  position_embedding_type: rotary
  rotary_dim: 4
  rope_theta: 100.0
  pos_scaling_type: linear
  pos_scaling_factor: 2.0
  nonlinearity: gelu_new
  output_logits_scale: 0.75
