npuc_test(frontend npuc_onnx_writer)
