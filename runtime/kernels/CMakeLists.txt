# These let loops with selects and square roots vectorize. None of them changes a value.
set(vectorize -O3 -fno-trapping-math -fno-math-errno)
npuc_precompile(npuc_kernel_headers HEADERS ${NPUC_COMMON_HEADERS} OPTIONS ${vectorize})
npuc_module(kernels TOGETHER HEADERS npuc_kernel_headers PUBLIC npuc_ir PRIVATE Eigen3::Eigen ${NPUC_CPUINFO})
target_compile_options(npuc_kernels PRIVATE ${vectorize})

# Each of these is compiled alone, so that what is inlined into its loops does not depend on its neighbours.
file(GLOB tuned tuned/*.cpp */microkernels.cpp)
set_property(SOURCE ${tuned} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# GCC 12 warns falsely about copies of part of a vector, and about its own AVX-512 headers.
set(simd -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND simd -Wno-array-bounds -Wno-stringop-overflow -Wno-maybe-uninitialized)
endif()
set(avx512 ${simd} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mtune=skylake-avx512 -mprefer-vector-width=512)
set(NPUC_AVX512_OPTIONS ${avx512} PARENT_SCOPE)

# Only these files are compiled for an instruction set, and they run only on a CPU that has it.
file(GLOB microkernels */microkernels.cpp)
set_property(SOURCE ${microkernels} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE portable/microkernels.cpp PROPERTY COMPILE_OPTIONS ${simd})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 ${simd} -mavx2 -mfma -mtune=haswell)
  set_property(SOURCE avx2/microkernels.cpp PROPERTY COMPILE_OPTIONS ${avx2})
  set_property(SOURCE avxvnni/microkernels.cpp PROPERTY COMPILE_OPTIONS ${avx2} -mavxvnni)
  set_property(SOURCE avx512/microkernels.cpp PROPERTY COMPILE_OPTIONS ${avx512})
  set_property(SOURCE avx512vnni/microkernels.cpp PROPERTY COMPILE_OPTIONS ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE neon/microkernels.cpp PROPERTY COMPILE_OPTIONS ${simd})
  set_property(SOURCE neondot/microkernels.cpp PROPERTY COMPILE_OPTIONS ${simd} -march=armv8.2-a+dotprod)
endif()
