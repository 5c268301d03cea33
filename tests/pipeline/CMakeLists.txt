npuc_test(pipeline npuc_testing npuc_pipeline)
