npuc_module(interpreter TOGETHER PUBLIC npuc_ir PRIVATE npuc_kernels npuc_target Threads::Threads)
