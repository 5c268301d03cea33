npuc_test(quant npuc_testing npuc_quant)
