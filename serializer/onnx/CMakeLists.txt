npuc_module(onnx_writer TOGETHER OPTIMIZE -O1 PUBLIC npuc_frontend PRIVATE npuc_rewrite)
