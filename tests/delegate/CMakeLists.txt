npuc_test(delegate npuc_testing npuc_delegate)
