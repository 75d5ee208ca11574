# Run by Vitis HLS before it compiles each kernel.

# By default Vitis widens ports to 512 bits and assumes 64-byte alignment, but
# Polaris programs pass pointers at any 4-byte offset.
config_interface -m_axi_alignment_byte_size 4 -m_axi_max_widen_bitwidth 32

# The default of 16 would cut each of the kernels' bursts into pieces.
config_interface -m_axi_max_read_burst_length 256 -m_axi_max_write_burst_length 256
