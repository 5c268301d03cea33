npuc_module(kernels PUBLIC npuc_ir PRIVATE Eigen3::Eigen)

# These let loops with selects and square roots vectorize. None of them changes a value.
target_compile_options(npuc_kernels PRIVATE -O3 -fno-trapping-math -fno-math-errno)
