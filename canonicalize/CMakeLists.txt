npuc_module(canonicalize TOGETHER OPTIMIZE -O1 PUBLIC npuc_rewrite npuc_target PRIVATE npuc_quant npuc_kernels)
