npuc_module(data COLD PUBLIC npuc_runtime npuc_arrays)
