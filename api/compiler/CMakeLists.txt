# The report's page is compiled in, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT frame_generated.h CONTENT "inline constexpr char kFrame[] = R\"page(@page@)page\";\n" @ONLY)

npuc_module(compiler TOGETHER OPTIMIZE -Og PUBLIC npuc_runtime npuc_frontend npuc_pipeline
            PRIVATE npuc_calibrate npuc_data npuc_device_check npuc_onnx_writer npuc_serializer npuc_validate nlohmann_json::nlohmann_json)
target_include_directories(npuc_compiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_library(npuc::compiler ALIAS npuc_compiler)
