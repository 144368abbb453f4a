# The first-generation wafer (CS-1). Little is published about it, so most timing values are those of wse2.
# docs/wafers.md explains the keys and lists the sources in full.
version: 1
name: wse1
unvalidated: true

width: 602 # ROC: the fabric of one study
height: 595 # ROC
clock_hz: 850.0e+6 # assumed; not published

sram_bytes: 49152 # ROC
reserved_sram_bytes: 4176 # assumed to be that of wse3
code_bytes_per_kernel: 64 # assumed
code_bytes_per_op: 8 # assumed

hop_cycles: 1 # ROC
ramp_cycles: 2 # assumed
cycles_per_wavelet: 1 # assumed
colors: 24 # assumed
router_buffer_words: 2 # assumed; not published
input_queue_words: [6, 6, 4, 4, 2, 2, 2, 2] # assumed
output_queue_words: [2, 2, 6, 6, 2, 2] # assumed

vector_setup_cycles: 32 # assumed
fabric_setup_cycles: 8 # assumed to be that of wse3
task_switch_cycles: 6 # assumed: a taken branch in FAB; not published
fp32_multiply_adds_per_cycle: 0.5 # assumed
fp32_simple_ops_per_cycle: 2 # assumed
fp32_special_ops_per_cycle: 0.0625 # assumed
fp16_multiply_adds_per_cycle: 4 # ROC: the lanes
fp16_simple_ops_per_cycle: 4 # assumed to be that of wse2
streamed_multiply_adds_per_cycle: 3.15 # assumed to be that of wse2
streamed_setup_cycles: 2 # assumed to be that of wse2

external_capacity_bytes: 12.0e+12 # assumed
external_link_bytes_per_second: 150.0e+9 # assumed
external_memory_bytes_per_second: 1.0e+12 # assumed
step_overhead_seconds: 0.040 # assumed to be that of wse2
pipeline_step_overhead_seconds: 0.0005 # assumed to be that of wse2
