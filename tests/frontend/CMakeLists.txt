npuc_test(frontend npuc_frontend)
