npuc_test(rewrite npuc_testing npuc_rewrite)
