npuc_module(target PUBLIC npuc_ir)
