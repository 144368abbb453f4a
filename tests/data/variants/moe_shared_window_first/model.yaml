model:
  name: gpt2
  vocab_size: 20
  hidden_size: 12
  num_heads: 2
  num_hidden_layers: 2
  filter_size: 8
  max_position_embeddings: 8
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  embedding_dropout_rate: 0.0
  position_embedding_type: null
  attention_sliding_window_length: 3
  sliding_window_every_other_decoder_layer: true
  sliding_window_every_other_decoder_layer_pattern: sliding_window_first
  use_ffn_bias: false
  moe:
    num_experts: 3
    top_k: 1
    num_shared_experts: 1
    null_expert_bias: 1.1
    router_use_bias: true
    load_balancing_loss_coef: 0.1
