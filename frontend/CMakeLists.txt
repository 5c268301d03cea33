npuc_module(frontend TOGETHER OPTIMIZE -O1 PUBLIC npuc_ir PRIVATE npuc_kernels onnx_proto)
