# The vision transformer: classifies an image by its patches.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/vit
    seed: 1
    model:
      name: vision_transformer
      image_size: [32, 32]
      patch_size: [8, 8]
      num_classes: 10
      hidden_size: 64
      filter_size: 128
      num_hidden_layers: 2
      num_heads: 4
      dropout_rate: 0.0
      attention_dropout_rate: 0.0
    optimizer:
      AdamW: {weight_decay: 0.1}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 1.0e-3, end_learning_rate: 1.0e-4, total_iters: 200}
    precision: {enabled: false, max_gradient_norm: 1.0}
    loop: {max_steps: 200}
    checkpoint: {steps: 200}
    logging: {log_steps: 20}
  fit:
    train_dataloader: &data
      # ArrayDataProcessor reads inputs.npy, [samples, 3, 32, 32], and labels.npy.
      data_processor: RandomDataProcessor
      num_samples: 32
      batch_size: 8
    val_dataloader: *data
  validate:
    val_dataloader: *data
