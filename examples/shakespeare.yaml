# nanoGPT's small character-level model. Put tinyshakespeare.txt (input.txt of github.com/karpathy/char-rnn) in the
# working directory, or change data_dir.
trainer:
  init:
    model_dir: model_dir/shakespeare
    seed: 1
    model:
      name: gpt2
      vocab_size: 256
      hidden_size: 128
      filter_size: 512
      num_hidden_layers: 4
      num_heads: 4
      max_position_embeddings: 64
      dropout_rate: 0.0
      attention_dropout_rate: 0.0
    optimizer:
      AdamW:
        betas: [0.9, 0.99]
        weight_decay: 0.1
    schedulers:
      - SequentialLR:
          schedulers:
            - LinearLR: {initial_learning_rate: 0.0, end_learning_rate: 1.0e-3, total_iters: 100}
            - CosineDecayLR: {initial_learning_rate: 1.0e-3, end_learning_rate: 1.0e-4, total_iters: 1900}
    precision:
      enabled: false
      max_gradient_norm: 1.0
    loop:
      max_steps: 2000
      eval_frequency: 500
    checkpoint:
      steps: 500
    logging:
      log_steps: 250
    callbacks:
      - SampleText: {prompt: "ROMEO:\n"}
  fit:
    train_dataloader: &plays
      data_processor: TextDataProcessor
      data_dir: tinyshakespeare.txt
      data_subset: 0.0-0.9
      batch_size: 12
      shuffle: true
    val_dataloader: &last_tenth
      <<: *plays
      data_subset: 0.9-1.0
      shuffle: false
  validate:
    val_dataloader: *last_tenth
  validate_all:
    val_dataloaders: [*last_tenth]
