file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(npuc ${sources})
set_target_properties(npuc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(npuc PRIVATE npuc_compiler npuc_data CLI11::CLI11 nlohmann_json::nlohmann_json)
npuc_optimize_less(npuc -Og)
set_target_properties(npuc PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
npuc_use_precompiled(npuc npuc_headers)

# Parsing a command line takes no time, and optimizing the parser takes long.
set_source_files_properties(parser.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON
                                                  COMPILE_DEFINITIONS NPUC_VERSION="${PROJECT_VERSION}")
