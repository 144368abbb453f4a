# The input of write_variants.py. A batch entry is a list of values, {shape, below} for random integers, or {shape} for
# normal noise.
shared:
  - &sizes
    name: gpt2
    vocab_size: 20
    hidden_size: 12
    num_heads: 2
    num_hidden_layers: 1
    filter_size: 16
    max_position_embeddings: 8
    dropout_rate: 0.0
    attention_dropout_rate: 0.0
  - &gpt2 {<<: *sizes, embedding_dropout_rate: 0.0}
  - &t5
    name: t5
    src_vocab_size: 20
    d_model: 12
    d_kv: 4
    d_ff: 16
    num_heads: 2
    encoder_num_hidden_layers: 1
    decoder_num_hidden_layers: 1
    src_max_position_embeddings: 8
    tgt_max_position_embeddings: 8
    dropout_rate: 0.0
  - &tokens {shape: [2, 7], below: 20}
  - &padded [[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]]
  - &text
    input_ids: *tokens
    attention_mask: [[0, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]]
    labels: *tokens
  - &packed
    <<: *text
    attention_span: [[2, 1, 0, 3, 2, 1, 0], [3, 2, 1, 0, 0, 1, 0]]
    # Rotary scores depend only on differences, so without the gap (1, 3) they would not show whether these are used.
    position_ids: [[0, 1, 2, 0, 1, 3, 4], [0, 1, 2, 3, 0, 0, 1]]

variants:
  yarn:
    model:
      <<: *gpt2
      max_position_embeddings: 1024
      attention_inner_dim: 20
      position_embedding_type: rotary
      rotary_dim: 8
      rope_theta: 1000.0
      pos_scaling_type: yarn
      pos_scaling_factor: 4.0
      # The four pairs are scaled by none, a third, two thirds and all of the blend.
      pos_scaling_extra_args: {original_max_position_embeddings: 256}
      norm_type: biasless-layernorm
      nonlinearity: reglu
    batch: *text

  linear_rope_odd_head:
    model:
      <<: *gpt2
      hidden_size: 10
      position_embedding_type: rotary
      rotary_dim: 4
      rope_theta: 100.0
      pos_scaling_type: linear
      pos_scaling_factor: 2.0
      nonlinearity: gelu_new
      output_logits_scale: 0.75
    batch: *text

  fixed_positions:
    model: {<<: *gpt2, position_embedding_type: fixed, norm_type: nonparametric-layernorm, nonlinearity: liglu}
    batch: *text

  relative_positions:
    model:
      <<: *gpt2
      max_position_embeddings: 12
      position_embedding_type: relative
      num_relative_attention_buckets: 6
      attention_type: dot_product
    batch: # The second logarithmic bucket starts at a distance of 11.
      input_ids: {shape: [2, 12], below: 20}
      attention_mask: [[0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0]]
      labels: {shape: [2, 12], below: 20}

  trainable_alibi_mup:
    model:
      <<: *gpt2
      num_heads: 6
      position_embedding_type: alibi
      pos_scaling_factor: 2.0
      alibi_trainable_slopes: true
      mup_base_hidden_size: 4
      mup_base_filter_size: 8
      output_logits_alpha: 1.5
      scale_output_logits_by_d: false
    batch: *text

  position_offset_extra_vocab:
    model: {<<: *gpt2, position_embedding_offset: 2, num_extra_input_vocab_tokens: 3, share_embedding_weights: false}
    batch: {<<: *text, input_ids: [[4, 20, 11, 22, 0, 19, 7], [21, 3, 3, 15, 22, 8, 12]]}

  packed_learned:
    model: *gpt2
    batch: *packed

  packed_rotary_moe_unnormalized:
    model:
      <<: *gpt2
      position_embedding_type: rotary
      rotary_dim: 6
      use_ffn_bias: false
      moe: {num_experts: 3, top_k: 2, expert_weighting_normalization: false}
    batch: *packed

  moe_shared_window_first:
    model:
      <<: *gpt2
      num_hidden_layers: 2
      filter_size: 8
      position_embedding_type: null
      attention_sliding_window_length: 3
      sliding_window_every_other_decoder_layer: true
      sliding_window_every_other_decoder_layer_pattern: sliding_window_first
      use_ffn_bias: false
      moe:
        num_experts: 3
        top_k: 1
        num_shared_experts: 1
        null_expert_bias: 1.1
        router_use_bias: true
        load_balancing_loss_coef: 0.1
    batch: *text

  gptj_sinks_mup:
    model:
      <<: *gpt2
      name: gptj
      rotary_dim: 4
      attention_sliding_window_length: 3
      attention_sink_tokens: 2
      mup_base_hidden_size: 4
      mup_base_filter_size: 8
      embeddings_scale: 2.0
      attention_logits_alpha: 1.25
      output_logits_alpha: 1.5
    batch: *text

  bert_no_nsp:
    model:
      <<: *sizes
      name: bert
      disable_nsp: true
      pad_token_id: 1
      mask_padding_in_positional_embed: true
      norm_first: true
      use_final_layer_norm: true
      label_smoothing: 0.1
      mlm_loss_weight: 0.5
    batch:
      input_ids: [[5, 0, 17, 9, 12, 3, 19], [8, 14, 2, 14, 6, 1, 1]]
      attention_mask: *padded
      labels: {shape: [2, 3], below: 20}
      # The last is padding and does not count, but its logits show which position padding takes.
      masked_lm_positions: [[1, 4, 6], [0, 3, 5]]
      masked_lm_mask: [[1, 1, 1], [1, 1, 0]]
      mlm_loss_scale: [[0.375], [0.375]]

  transformer:
    model:
      <<: *t5
      name: transformer
      position_embedding_type: fixed
      norm_type: layernorm
      use_pre_encoder_decoder_layer_norm: false
      use_ffn_bias: true
      use_transformer_initialization: true
      mlm_loss_scaling: precomputed_num_masked
    batch:
      input_ids: *tokens
      attention_mask: *padded
      decoder_input_ids: *tokens
      decoder_attention_mask: [[1, 1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 1, 1]]
      labels: *tokens
      loss_weight: [[0.25], [0.125]]

  t5_untied:
    model:
      <<: *t5
      tgt_vocab_size: 18
      tgt_max_position_embeddings: 6
      position_embedding_type: learned_absolute
      encoder_nonlinearity: geglu
      share_embedding_weights: false
      share_encoder_decoder_embedding: false
      mlm_loss_scaling: num_masked
      label_smoothing: 0.1
    batch:
      input_ids: *tokens
      attention_mask: *padded
      decoder_input_ids: {shape: [2, 5], below: 18}
      decoder_attention_mask: [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]
      labels: {shape: [2, 5], below: 18}

  vit_conv:
    model:
      name: vision_transformer
      num_classes: 5
      hidden_size: 12
      num_heads: 2
      num_hidden_layers: 1
      filter_size: 16
      image_size: [6, 8]
      patch_size: [2, 4]
      dropout_rate: 0.0
      attention_dropout_rate: 0.0
      use_conv_patchified_embedding: true
      norm_first: false
      use_post_embed_layer_norm: true
    batch:
      inputs: {shape: [2, 3, 6, 8]}
      labels: [3, 1]
