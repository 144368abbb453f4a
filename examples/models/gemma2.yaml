# Gemma 2: a norm on both sides of each part, soft caps, and a window in every other layer.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/gemma2
    seed: 1
    model:
      name: gemma2
      vocab_size: 256
      max_position_embeddings: 32
      hidden_size: 64
      filter_size: 128
      num_hidden_layers: 2
      num_heads: 4
      dropout_rate: 0.0
      attention_dropout_rate: 0.0
      position_embedding_type: rotary
      rotary_dim: 16 # the whole head; the default is a quarter
      norm_type: rmsnorm
      attention_module: multiquery_attention
      extra_attention_params: {num_kv_groups: 2} # two heads share each key and value
      use_projection_bias_in_attention: false
      use_ffn_bias_in_attention: false
      use_ffn_bias: false
      nonlinearity: geglu
      norm_first_sandwich: true
      embeddings_scale: 8.0 # the root of hidden_size
      attention_logit_softcapping: 50.0
      final_logit_softcapping: 30.0
      attention_sliding_window_length: 16
      sliding_window_every_other_decoder_layer: true
    optimizer:
      AdamW: {weight_decay: 0.1}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 5.0e-3, end_learning_rate: 5.0e-4, total_iters: 100}
    precision: {enabled: false, max_gradient_norm: 1.0}
    loop: {max_steps: 100}
    checkpoint: {steps: 100}
    logging: {log_steps: 20}
  fit:
    train_dataloader: &data
      # To train on text, run `waferloom data preprocess`, and use the keys that it prints.
      data_processor: RandomDataProcessor
      num_samples: 32
      batch_size: 8
    val_dataloader: *data
  validate:
    val_dataloader: *data
