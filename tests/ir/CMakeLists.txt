npuc_test(ir npuc_testing)
