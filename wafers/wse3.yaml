# The third-generation wafer (CS-3). docs/wafers.md explains the keys and lists the sources in full.
version: 1
name: wse3

width: 755 # derived from EX: the 762 columns that programs see, less 7 for host I/O
height: 1170 # derived from EX: 1172 rows, less 2
clock_hz: 750.0e+6 # EDI, measured at EPCC; 850 and 875 MHz are also quoted

sram_bytes: 49152 # SDK
reserved_sram_bytes: 4176 # FAB: 44,976 bytes are free beside a minimal program
code_bytes_per_kernel: 64 # assumed
code_bytes_per_op: 8 # assumed

hop_cycles: 2 # FAB and EDI, measured; 1 is documented
ramp_cycles: 5 # TUT
cycles_per_wavelet: 1.125 # EDI and HLRS, measured
colors: 24 # TUT
router_buffer_words: 2 # assumed; not published
input_queue_words: [8, 8, 4, 4, 4, 4, 4, 4] # SDK
output_queue_words: [8, 8, 8, 8, 8, 8, 8, 8] # SDK

vector_setup_cycles: 16 # FAB, measured as 15 to 17
fabric_setup_cycles: 8 # fitted to EDI: a multicast takes 19 cycles beyond its hops and wavelets, 11 of them in ramps
task_switch_cycles: 6 # assumed: a taken branch in FAB; not published
fp32_multiply_adds_per_cycle: 0.5 # FAB, measured
fp32_simple_ops_per_cycle: 2.44 # FAB, measured for a copy; assumed for other element-wise ops
fp32_special_ops_per_cycle: 0.0625 # assumed: eight multiply-adds for a division, root or exponential
fp16_multiply_adds_per_cycle: 2.92 # FAB, measured
fp16_simple_ops_per_cycle: 4.82 # FAB, measured for a copy; assumed for other element-wise ops
streamed_multiply_adds_per_cycle: 5.5 # fitted to one run, of GPT-J in ALCF; the SDK has 8 lanes
streamed_setup_cycles: 1 # assumed to be that of wse2

external_capacity_bytes: 24.0e+12 # assumed, within the 4 TB to 2.4 PB of LIE
external_link_bytes_per_second: 150.0e+9 # HLRS: 12 links of 100 Gb/s
external_memory_bytes_per_second: 1.0e+12 # assumed; not published
step_overhead_seconds: 0.044 # assumed to be that of wse2
pipeline_step_overhead_seconds: 0.0005 # assumed to be that of wse2
tree_fan_out: 4 # assumed

estimate_error: 0.3 # assumed to be that of wse2
calibration: as measured for wse2; the rate of wse3 rests on one run, and no other checks it # docs/accuracy.md
