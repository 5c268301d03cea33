add_subdirectory(context)
add_subdirectory(onnx)
add_subdirectory(device)
add_subdirectory(arrays)
