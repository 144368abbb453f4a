trainer:
  - trainer:
      init: &init
        seed: 1
        model: {name: fc_mnist, hidden_sizes: [8]}
        optimizer: {SGD: {}}
        loop: {max_steps: 2}
        checkpoint: {steps: 2}
      fit:
        train_dataloader: {data_processor: MNISTDataProcessor, use_fake_data: true, fake_data_seed: 1, batch_size: 4}
  - trainer:
      init:
        <<: *init
        loop: {max_steps: 5}
        callbacks: [LoadCheckpointStates: {load_checkpoint_states: "model,global_step"}]
      fit:
        train_dataloader: {data_processor: RandomDataProcessor, batch_size: 6}
