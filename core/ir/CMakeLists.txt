npuc_module(ir TOGETHER PUBLIC npuc_support PRIVATE nlohmann_json::nlohmann_json)
