npuc_module(quant PUBLIC npuc_rewrite)
