npuc_module(calibrate TOGETHER PUBLIC npuc_executors npuc_interpreter npuc_validate
            PRIVATE npuc_canonicalize npuc_delegate npuc_quant Eigen3::Eigen nlohmann_json::nlohmann_json)
