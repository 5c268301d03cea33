npuc_module(data PUBLIC npuc_runtime npuc_arrays)
