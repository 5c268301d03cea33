npuc_module(rewrite TOGETHER PUBLIC npuc_ir)
