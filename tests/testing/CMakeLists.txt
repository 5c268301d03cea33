npuc_module(testing HEADERS npuc_test_headers PUBLIC npuc_rewrite GTest::gmock PRIVATE npuc_delegate npuc_kernels npuc_pipeline)
target_compile_options(npuc_testing PRIVATE -O0)
