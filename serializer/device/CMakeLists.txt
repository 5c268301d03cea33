npuc_module(device_file TOGETHER OPTIMIZE -Og PUBLIC npuc_executors npuc_frontend PRIVATE npuc_delegate npuc_onnx_writer)
