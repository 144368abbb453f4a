# GPT-J, NeoX and Falcon: attention and feed-forward side by side.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/gptj
    seed: 1
    model:
      name: gptj
      vocab_size: 256
      max_position_embeddings: 32
      hidden_size: 64
      filter_size: 128
      num_hidden_layers: 2
      num_heads: 4
      residual_dropout_rate: 0.0
      attention_dropout_rate: 0.0
      embedding_dropout_rate: 0.0
      rotary_dim: 8
      use_untied_layer_norm: false # true for NeoX and the larger Falcons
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
