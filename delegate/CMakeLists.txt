add_subdirectory(target)
npuc_module(delegate TOGETHER OPTIMIZE -O1 PUBLIC npuc_rewrite npuc_target PRIVATE npuc_canonicalize npuc_quant npuc_kernels)
