add_subdirectory(target)
npuc_module(delegate PUBLIC npuc_rewrite npuc_target PRIVATE npuc_canonicalize npuc_quant)
