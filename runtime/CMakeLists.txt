add_subdirectory(kernels)
add_subdirectory(interpreter)
add_subdirectory(executors)
set(NPUC_AVX512_OPTIONS ${NPUC_AVX512_OPTIONS} PARENT_SCOPE)
