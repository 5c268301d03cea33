npuc_module(quant TOGETHER PUBLIC npuc_rewrite npuc_target)
add_subdirectory(calibrate)
