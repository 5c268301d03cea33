npuc_module(compiler COLD PUBLIC npuc_runtime npuc_frontend npuc_pipeline
            PRIVATE npuc_calibrate npuc_data npuc_device_check npuc_onnx_writer npuc_serializer npuc_validate nlohmann_json::nlohmann_json)
add_library(npuc::compiler ALIAS npuc_compiler)
