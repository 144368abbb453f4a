model:
  name: gpt2
  vocab_size: 20
  hidden_size: 12
  num_heads: 2
  num_hidden_layers: 1
  filter_size: 16
  max_position_embeddings: 8
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  embedding_dropout_rate: 0.0
  position_embedding_type: fixed
  norm_type: nonparametric-layernorm
  nonlinearity: liglu
