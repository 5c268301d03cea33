npuc_module(ir PUBLIC npuc_support)
