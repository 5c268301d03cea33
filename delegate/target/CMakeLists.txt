npuc_module(target OPTIMIZE -O1 PUBLIC npuc_ir)
