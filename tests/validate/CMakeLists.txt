npuc_test(validate npuc_validate npuc_compiler)
