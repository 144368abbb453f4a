# T5: an encoder and a decoder, with relative positions.
# It learns 32 random samples by heart, so it needs no files.
trainer:
  init:
    model_dir: model_dir/t5
    seed: 1
    model:
      name: t5
      src_vocab_size: 256
      src_max_position_embeddings: 32
      tgt_max_position_embeddings: 16
      d_model: 64
      d_kv: 16
      d_ff: 128
      num_heads: 4
      encoder_num_hidden_layers: 2 # and as many in the decoder
      dropout_rate: 0.0
      mlm_loss_scaling: num_masked # the mean over the target's tokens
    optimizer:
      AdamW: {weight_decay: 0.1}
    schedulers:
      - CosineDecayLR: {initial_learning_rate: 5.0e-3, end_learning_rate: 5.0e-4, total_iters: 100}
    precision: {enabled: false, max_gradient_norm: 1.0}
    loop: {max_steps: 100}
    checkpoint: {steps: 100}
    logging: {log_steps: 20}
  fit:
    train_dataloader: &data
      # ArrayDataProcessor reads input_ids, attention_mask, decoder_input_ids, decoder_attention_mask and labels.
      data_processor: RandomDataProcessor
      num_samples: 32
      batch_size: 8
    val_dataloader: *data
  validate:
    val_dataloader: *data
