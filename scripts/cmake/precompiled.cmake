# Half of the time to compile a typical file goes to the same headers, so GCC compiles those once. clang-tidy reads each
# file without them, and so finds a missing #include.

# Makes the target <name>, which holds those headers as compiled with those options and libraries.
function(npuc_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;OPTIONS;LIBRARIES")
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    return()
  endif()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/api/include)
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE fmt::fmt ${arg_LIBRARIES})
  list(TRANSFORM arg_HEADERS REPLACE ".+" "<\\0>")  # With no path of the checkout in them, ccache can share the result.
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
endfunction()

function(npuc_use_precompiled target name)
  if(TARGET ${name})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endif()
endfunction()

set(NPUC_COMMON_HEADERS
    algorithm array cmath filesystem functional map memory numeric optional set span string unordered_map vector
    core/ir/graph.h core/support/checked.h core/support/error.h core/support/text.h)
npuc_precompile(npuc_headers HEADERS ${NPUC_COMMON_HEADERS})
