model:
  name: gpt2
  vocab_size: 20
  hidden_size: 12
  num_heads: 6
  num_hidden_layers: 1
  filter_size: 16
  max_position_embeddings: 8
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  embedding_dropout_rate: 0.0
  position_embedding_type: alibi
  pos_scaling_factor: 2.0
  alibi_trainable_slopes: true
  mup_base_hidden_size: 4
  mup_base_filter_size: 8
  output_logits_alpha: 1.5
  scale_output_logits_by_d: false
