npuc_module(rewrite PUBLIC npuc_ir)
