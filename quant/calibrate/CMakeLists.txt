npuc_module(calibrate PUBLIC npuc_pipeline npuc_interpreter npuc_validate PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)
