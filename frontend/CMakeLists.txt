npuc_module(frontend COLD PUBLIC npuc_ir PRIVATE npuc_kernels onnx_proto)
