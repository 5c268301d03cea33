npuc_module(executors PUBLIC npuc_ir)
