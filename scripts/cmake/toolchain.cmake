set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(NPUC_CCACHE ccache)
if(NPUC_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these settings, ccache keeps nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${NPUC_CCACHE})
endif()

# A fused multiply-add rounds once where the reference rounds twice, so quantized results would depend on the CPU.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

if(NPUC_SANITIZE)
  add_compile_options(-fsanitize=${NPUC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1 -O1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)  # An index past a vector's size may still be inside its memory.
  add_link_options(-fsanitize=${NPUC_SANITIZE})
endif()
