npuc_module(interpreter PUBLIC npuc_ir PRIVATE npuc_kernels ${NPUC_PTHREADPOOL} Threads::Threads)
