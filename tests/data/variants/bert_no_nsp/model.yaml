model:
  name: bert
  vocab_size: 20
  hidden_size: 12
  num_heads: 2
  num_hidden_layers: 1
  filter_size: 16
  max_position_embeddings: 8
  dropout_rate: 0.0
  attention_dropout_rate: 0.0
  disable_nsp: true
  pad_token_id: 1
  mask_padding_in_positional_embed: true
  norm_first: true
  use_final_layer_norm: true
  label_smoothing: 0.1
  mlm_loss_weight: 0.5
