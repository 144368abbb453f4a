# BERT: predicts masked tokens, and whether one sentence follows another.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/bert
    seed: 1
    model:
      name: bert
      vocab_size: 256
      max_position_embeddings: 32
      hidden_size: 64
      filter_size: 128
      num_hidden_layers: 2
      num_heads: 4
      dropout_rate: 0.0
      pooler_nonlinearity: tanh
      mlm_loss_weight: 0.2 # 1 over the masked tokens of a sample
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
      # BertCSVDynamicMaskDataProcessor reads Model Zoo's CSV files.
      data_processor: RandomDataProcessor
      num_samples: 32
      batch_size: 8
    val_dataloader: *data
  validate:
    val_dataloader: *data
