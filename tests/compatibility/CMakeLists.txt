add_executable(compatibility_test compatibility_test.cpp)
target_link_libraries(compatibility_test PRIVATE npuc_data GTest::gmock GTest::gtest_main)
add_test(NAME compatibility COMMAND compatibility_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(make_contexts maker/main.cpp maker/sampler.cpp maker/version1.cpp)
target_link_libraries(make_contexts PRIVATE npuc_data)

set_property(TARGET compatibility_test make_contexts APPEND PROPERTY COMPILE_OPTIONS -O0)
