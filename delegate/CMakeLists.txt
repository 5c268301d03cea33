npuc_module(delegate PUBLIC npuc_rewrite npuc_target)
