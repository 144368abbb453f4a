# A multilayer perceptron on Fashion-MNIST, where Debian's dataset-fashion-mnist package puts it.
trainer:
  init:
    seed: 1
    model:
      name: fc_mnist
      hidden_sizes: [256, 128]
      activation_fn: relu
    optimizer:
      AdamW: {}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 1.0e-3, end_learning_rate: 0.0, total_iters: 3000}
    loop:
      num_epochs: 5
    logging:
      log_steps: 600
  fit:
    train_dataloader: &images
      data_processor: MNISTDataProcessor
      data_dir: /usr/share/datasets/fashion-mnist
      split: train
      batch_size: 100
    val_dataloader:
      <<: *images
      split: val
      shuffle: false
