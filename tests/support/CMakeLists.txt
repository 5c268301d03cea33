npuc_test(support npuc_support)
