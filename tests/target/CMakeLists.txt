npuc_test(target npuc_target)
