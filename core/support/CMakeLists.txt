npuc_module(support PUBLIC fmt::fmt)
