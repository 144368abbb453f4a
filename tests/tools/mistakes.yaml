trainer:
  init:
    model:
      name: llama
      number_hidden_layers: 2
      hidden_size: 30
      num_heads: 4
      memory_tokens: {count: 2}
      initializer: {name: normal, sdt: 1}
      attention_kernel: optimized_beta
    optimizer:
      AdamW: {lr: 1e-4x, beta: 0.9}
    backend: {cluster_config: {num_cxs: 1}}
    loop:
      max_steps: 5
      max_steps: 500
    callbacks:
      - Lora: {r: 1}
      - GlobalFlags: {csx.debug.ini_file: x}
  fit:
    train_dataloader: &data
      data_processor: GptHDF5MapDataProcessor
      data_dir: nowhere
      batch_size:
      num_workers: 8
    val_dataloader: *data
  validate_all:
    val_dataloaders: {data_processor: TextDataProcesor}
