# The kernels and their tests alone, for scripts/test_aarch64.sh. The libraries that they need are used as headers or as
# source, so no package for Arm has to be installed.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(npuc_kernels LANGUAGES C CXX)
file(REAL_PATH ../../.. root)
set(PROJECT_SOURCE_DIR ${root})

include(../toolchain.cmake)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG -Wno-psabi")  # The kernels have their own level.
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
foreach(library IN ITEMS fmt::fmt Eigen3::Eigen nlohmann_json::nlohmann_json)
  add_library(${library} INTERFACE IMPORTED)
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY XXH_INLINE_ALL)
target_include_directories(Eigen3::Eigen SYSTEM INTERFACE /usr/include/eigen3)

include(../precompiled.cmake)
include(../modules.cmake)
foreach(folder IN ITEMS core/support core/ir runtime/kernels)
  add_subdirectory(${root}/${folder} ${folder})
endforeach()

# Only the microkernels differ on Arm, and the rest would take minutes to optimize fully.
target_compile_options(npuc_kernels PRIVATE -O1)
file(GLOB microkernels ${root}/runtime/kernels/neon*/microkernels.cpp)
set_property(SOURCE ${microkernels} TARGET_DIRECTORY npuc_kernels APPEND PROPERTY COMPILE_OPTIONS -O3)

set(tests elementwise_test.cpp movement_test.cpp products_test.cpp reductions_test.cpp tester.cpp)
list(TRANSFORM tests PREPEND ${root}/tests/tuned/)
add_executable(tuned_test ${tests})
target_link_libraries(tuned_test PRIVATE npuc_kernels GTest::gtest_main -static)
npuc_precompile(test_headers HEADERS ${NPUC_COMMON_HEADERS} gtest/gtest.h LIBRARIES GTest::gtest)
npuc_use_precompiled(tuned_test test_headers)
