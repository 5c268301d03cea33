npuc_module(onnx_writer COLD PUBLIC npuc_frontend PRIVATE npuc_rewrite)
