trainer:
  init:
    seed: 1
    model:
      name: gpt2
      vocab_size: 256
      hidden_size: 30
      filter_size: 120
      num_hidden_layers: 2
      num_heads: 3
      max_position_embeddings: 13
      nonlinearity: gelu
      dropout_rate: 0.0
      attention_dropout_rate: 0.0
    optimizer:
      AdamW: {lr: 1e-3}
    precision: {enabled: false, max_gradient_norm: 1.0}
    loop: {max_steps: 5, eval_frequency: 3, eval_steps: 2}
    logging: {log_steps: 2}
    callbacks:
      - SampleText: {prompt: Apache, length: 8}
  fit:
    train_dataloader: &text {data_processor: TextDataProcessor, data_dir: LICENSE, batch_size: 5, shuffle: true}
    val_dataloader: *text
