# A multilayer perceptron for 28x28 images.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/fc_mnist
    seed: 1
    model:
      name: fc_mnist
      hidden_sizes: [64, 32]
      activation_fn: relu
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
      # MNISTDataProcessor reads the real images, from `data_dir` and `split`.
      data_processor: RandomDataProcessor
      num_samples: 32
      batch_size: 8
    val_dataloader: *data
  validate:
    val_dataloader: *data
