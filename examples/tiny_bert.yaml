# For the program `tiny-bert`, which tiny_bert.cpp builds: BERT-base's widths, divided by 16.
trainer:
  init:
    seed: 1
    model:
      name: tiny_bert
      shrink: 16
      num_hidden_layers: 2
      vocab_size: 256
      max_position_embeddings: 32
    optimizer:
      AdamW: {lr: 3.0e-3}
    loop: {max_steps: 100}
    logging: {log_steps: 20}
  fit:
    train_dataloader: {data_processor: RandomDataProcessor, batch_size: 8}
