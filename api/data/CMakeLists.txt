npuc_module(data TOGETHER OPTIMIZE -Og PUBLIC npuc_runtime npuc_arrays)
