# resumable.yaml in the older layout.
train_input: &text {data_processor: TextDataProcessor, data_dir: LICENSE, batch_size: 5, shuffle: true, micro_batch_size: auto}
eval_input: *text
model:
  vocab_size: 256
  hidden_size: 30
  filter_size: 120
  num_hidden_layers: 1
  num_heads: 3
  max_position_embeddings: 13
  mixed_precision: True
  fp16_type: cbfloat16
optimizer:
  optimizer_type: adamw
  weight_decay: 0.1
  learning_rate:
  - {scheduler: CosineDecay, initial_learning_rate: 1.0e-3, end_learning_rate: 1.0e-4, total_iters: 100}
  loss_scaling_factor: dynamic
  steps_per_increase: 20
  max_gradient_norm: 1.0
runconfig:
  mode: train_and_eval
  grid: 7x5
  seed: 1
  max_steps: 4
  eval_steps: 2
  checkpoint_steps: 2
  max_checkpoints: 1
  num_wgt_servers: 4
