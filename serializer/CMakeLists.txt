add_subdirectory(context)
add_subdirectory(onnx)
add_subdirectory(arrays)
