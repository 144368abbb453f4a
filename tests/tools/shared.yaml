# The tiny GPT with dropout. No count of wafers from 2 to 4 divides its batch.
trainer:
  init:
    backend: {grid: 7x5}
    seed: 1
    model:
      name: gpt2
      vocab_size: 256
      hidden_size: 30
      filter_size: 120
      num_hidden_layers: 2
      num_heads: 3
      max_position_embeddings: 13
      dropout_rate: 0.1
      attention_dropout_rate: 0.1
    optimizer:
      SGD: {lr: 0.1, momentum: 0.5}
    precision: {enabled: false}
    loop: {max_steps: 6, eval_steps: 2}
    checkpoint: {steps: 1}
  fit:
    train_dataloader: &data {data_processor: ArrayDataProcessor, data_dir: data, batch_size: 5, shuffle: true}
    val_dataloader: *data
  validate_all: {val_dataloaders: *data}
