npuc_module(runtime TOGETHER OPTIMIZE -O1 PUBLIC npuc_ir npuc_executors PRIVATE npuc_interpreter npuc_kernels npuc_serializer nlohmann_json::nlohmann_json)
add_library(npuc::runtime ALIAS npuc_runtime)
