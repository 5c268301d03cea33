npuc_module(interpreter PUBLIC npuc_ir PRIVATE npuc_kernels npuc_target Threads::Threads)
