# A small GPT on two wafers. It learns 256 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/slurm # on a file system that all nodes share
    seed: 1
    backend:
      cluster_config: {num_csx: 2}
    model:
      name: gpt2
      vocab_size: 256
      max_position_embeddings: 64
      hidden_size: 128
      filter_size: 512
      num_hidden_layers: 4
      num_heads: 4
      dropout_rate: 0.1
    optimizer:
      AdamW: {lr: 1.0e-3, weight_decay: 0.1}
    precision: {enabled: false, max_gradient_norm: 1.0}
    loop: {max_steps: 600}
    checkpoint: {steps: 200}
    logging: {log_steps: 50}
  fit:
    train_dataloader: &data
      data_processor: RandomDataProcessor
      num_samples: 256
      batch_size: 16 # of both wafers together
  validate:
    val_dataloader: *data
