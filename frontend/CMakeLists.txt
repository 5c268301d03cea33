npuc_module(frontend PUBLIC npuc_ir PRIVATE npuc_kernels onnx_proto)

# These run once a node, and optimizing them fully takes far longer than it saves.
file(GLOB translations importers/*.cpp)
set_source_files_properties(${translations} PROPERTIES COMPILE_OPTIONS -O1)
