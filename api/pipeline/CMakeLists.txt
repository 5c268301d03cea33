npuc_module(pipeline TOGETHER OPTIMIZE -O1 PUBLIC npuc_delegate npuc_canonicalize PRIVATE npuc_calibrate npuc_quant npuc_kernels)
