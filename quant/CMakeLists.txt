npuc_module(quant PUBLIC npuc_rewrite npuc_target)
add_subdirectory(calibrate)
