trainer:
  init:
    model_dir: model_dir
    seed: 1
    model: # the arguments of FcMnist
      hidden_sizes: [128, 64]
      dropout: 0.1
    optimizer:
      AdamW: {weight_decay: 0.01}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 3.0e-3, end_learning_rate: 1.0e-4, total_iters: 500}
    precision: {enabled: true, fp16_type: bfloat16, max_gradient_norm: 1.0}
    loop: {num_steps: 500}
    checkpoint: {steps: 500}
    logging: {log_steps: 100}
  fit:
    train_dataloader: {samples: 6400, batch_size: 64, seed: 1, shuffle: true} # the arguments of digits
    val_dataloader: &held_out {samples: 1000, batch_size: 250, seed: 2}
  validate:
    val_dataloader: *held_out
  validate_all:
    val_dataloaders: *held_out
