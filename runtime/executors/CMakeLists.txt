# The worker is compiled in, as a string, so that the command needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS worker.py)
file(READ worker.py worker)
file(CONFIGURE OUTPUT worker_generated.h CONTENT "inline constexpr char kWorker[] = R\"worker(@worker@)worker\";\n" @ONLY)

npuc_module(executors TOGETHER OPTIMIZE -O1 PUBLIC npuc_ir npuc_target PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(npuc_executors PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
