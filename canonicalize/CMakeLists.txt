npuc_module(canonicalize COLD PUBLIC npuc_rewrite npuc_target PRIVATE npuc_quant npuc_kernels)
