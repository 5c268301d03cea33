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
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_link_libraries(${name} PRIVATE fmt::fmt ${arg_LIBRARIES})
  list(TRANSFORM arg_HEADERS REPLACE ".+" "<\\0>")
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
endfunction()

function(npuc_use_precompiled target name)
  if(NOT TARGET ${name})
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM ${name})

  # The headers were compiled with -fPIC, and do not fit the -fPIE that CMake gives a program.
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
endfunction()

# None is the project's own: GCC may ignore the #pragma once of a precompiled header that ccache has from another checkout.
set(NPUC_COMMON_HEADERS
    algorithm array cmath deque filesystem functional map memory numeric optional set span string unordered_map variant
    vector fmt/core.h)
npuc_precompile(npuc_headers HEADERS ${NPUC_COMMON_HEADERS})
