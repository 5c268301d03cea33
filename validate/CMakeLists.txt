# The page is compiled in, as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.js)
file(READ page.html page)
file(READ page.js script)
string(REPLACE "/*SCRIPT*/" "${script}" page "${page}")
file(CONFIGURE OUTPUT page_generated.h CONTENT "inline constexpr char kPage[] = R\"page(@page@)page\";\n" @ONLY)

npuc_module(validate TOGETHER PUBLIC npuc_ir npuc_target
PRIVATE npuc_delegate npuc_executors npuc_interpreter npuc_kernels npuc_quant nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(npuc_validate PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(device)
