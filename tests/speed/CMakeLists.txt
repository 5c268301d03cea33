npuc_test(speed npuc_testing npuc_delegate)
