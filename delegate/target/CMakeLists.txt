npuc_module(target COLD PUBLIC npuc_ir)
