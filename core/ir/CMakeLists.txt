npuc_module(ir PUBLIC npuc_support PRIVATE nlohmann_json::nlohmann_json)
