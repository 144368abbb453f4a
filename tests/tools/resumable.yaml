trainer:
  init:
    backend: {grid: 7x5}
    seed: 1
    model:
      name: gpt2
      vocab_size: 256
      hidden_size: 30
      filter_size: 120
      num_hidden_layers: 1
      num_heads: 3
      max_position_embeddings: 13
    optimizer:
      AdamW: {weight_decay: 0.1}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 1.0e-3, end_learning_rate: 1.0e-4, total_iters: 100}
    precision: {fp16_type: cbfloat16, loss_scaling_factor: dynamic, steps_per_increase: 20, max_gradient_norm: 1.0}
    loop: {max_steps: 4, eval_steps: 2}
    checkpoint: {steps: 2}
  fit:
    train_dataloader: &text {data_processor: TextDataProcessor, data_dir: LICENSE, batch_size: 5, shuffle: true}
    val_dataloader: *text
  validate: {val_dataloader: *text}
  validate_all: {val_dataloaders: [*text, *text]}
