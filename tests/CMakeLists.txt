find_package(GTest REQUIRED)
npuc_precompile(npuc_test_headers HEADERS ${NPUC_COMMON_HEADERS} gmock/gmock.h OPTIONS -O0 LIBRARIES GTest::gmock)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
