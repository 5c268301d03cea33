npuc_module(onnx_writer PUBLIC npuc_frontend)

# It runs once a node, and optimizing it fully takes far longer than it saves.
target_compile_options(npuc_onnx_writer PRIVATE -O1)
