# A 0.8M-parameter GPT, on 4,096 PEs, that learns waferloom's own source code.
# `./dev demo` trains it.
trainer:
  init:
    backend:
      grid: 64x64
    seed: 1
    model:
      name: gpt2
      vocab_size: 256 # one token for each byte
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
            - LinearLR: {initial_learning_rate: 0.0, end_learning_rate: 2.0e-3, total_iters: 50}
            - CosineDecayLR: {initial_learning_rate: 2.0e-3, end_learning_rate: 2.0e-4, total_iters: 450}
    precision:
      enabled: false
      max_gradient_norm: 1.0
    loop:
      max_steps: 500
    checkpoint:
      autoload_last_checkpoint: false # start afresh, also after Ctrl-C has saved a checkpoint
    logging:
      log_steps: 50
    callbacks:
      - SampleText: {prompt: "  for (const ", length: 300, temperature: 0.6}
  fit:
    train_dataloader: &source_code
      data_processor: TextDataProcessor
      data_dir: $WAFERLOOM_SHARE/sources # installed with waferloom; any file or folder of text will do
      data_subset: 0.0-0.95
      batch_size: 12
      shuffle: true
    val_dataloader:
      <<: *source_code
      data_subset: 0.95-1.0
      shuffle: false
