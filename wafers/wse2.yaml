# The second-generation wafer (CS-2). docs/wafers.md explains the keys and lists the sources in full.
version: 1
name: wse2

width: 750 # derived from EX: the 757 columns that programs see, less 7 for host I/O
height: 994 # derived from EX: 996 rows, less 2
clock_hz: 850.0e+6 # EX; 1.1 GHz is advertised

sram_bytes: 49152 # SDK
reserved_sram_bytes: 4176 # assumed to be that of wse3
code_bytes_per_kernel: 64 # assumed
code_bytes_per_op: 8 # assumed

hop_cycles: 1 # WP
ramp_cycles: 2 # RED
cycles_per_wavelet: 1 # WLLM
colors: 24 # ZHA
router_buffer_words: 2 # assumed; not published
input_queue_words: [6, 6, 4, 4, 2, 2, 2, 2] # SDK
output_queue_words: [2, 2, 6, 6, 2, 2] # SDK

vector_setup_cycles: 32 # derived from SPMM as 25 to 40, loop included
fabric_setup_cycles: 8 # assumed to be that of wse3
task_switch_cycles: 6 # assumed: a taken branch in FAB; not published
fp32_multiply_adds_per_cycle: 0.5 # SPMM, measured with strided operands
fp32_simple_ops_per_cycle: 2 # SDK: the lanes of an add or a move
fp32_special_ops_per_cycle: 0.0625 # assumed: eight multiply-adds for a division, root or exponential
fp16_multiply_adds_per_cycle: 4 # SDK: the lanes
fp16_simple_ops_per_cycle: 4 # assumed: twice the fp32 rate, as on wse3
streamed_multiply_adds_per_cycle: 2.75 # fitted to published training runs; the SDK has 4 lanes
streamed_setup_cycles: 1 # fitted to the same

external_capacity_bytes: 12.0e+12 # assumed, within the 4 TB to 2.4 PB of LIE
external_link_bytes_per_second: 150.0e+9 # FFT: 1.2 Tb/s
external_memory_bytes_per_second: 1.0e+12 # assumed; not published
step_overhead_seconds: 0.044 # fitted to the same; ALCF and DAB saw 10 to 49 ms for a tiny MLP
pipeline_step_overhead_seconds: 0.0005 # derived from ALCF: a whole pipelined step of a tiny MLP took 0.53 ms
tree_fan_out: 4 # assumed

estimate_error: 0.3 # measured by ./dev bench hardware
calibration: against 16 published CS-2 runs, and 15% on the 8 of them that train a GPT # docs/accuracy.md
