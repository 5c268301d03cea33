npuc_module(target TOGETHER OPTIMIZE -O1 PUBLIC npuc_ir)
