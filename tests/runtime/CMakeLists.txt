npuc_test(runtime npuc::runtime nlohmann_json::nlohmann_json)
