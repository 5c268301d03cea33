npuc_module(data PUBLIC npuc_runtime npuc_tensor_io)
