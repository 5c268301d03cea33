npuc_module(interpreter PUBLIC npuc_ir PRIVATE npuc_kernels Threads::Threads)
