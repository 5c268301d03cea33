cmake_minimum_required(VERSION 3.25)
project(npuc VERSION 0.1.0 LANGUAGES NONE)  # prerequisites.cmake turns C++ on.

option(NPUC_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})
set(NPUC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(NPUC_PYTHON "" CACHE STRING "A Python that has nanobind, to build the Python package for")
if(SKBUILD)  # The build is pip's.
  set(NPUC_PYTHON ${Python_EXECUTABLE})
  set(NPUC_BUILD_TESTS OFF)
endif()

include(scripts/cmake/prerequisites.cmake)
include(scripts/cmake/toolchain.cmake)
include(scripts/cmake/dependencies.cmake)
include(scripts/cmake/precompiled.cmake)
include(scripts/cmake/modules.cmake)

# Lowest first. docs/architecture.md says what each may include.
foreach(folder IN ITEMS core frontend quant canonicalize delegate serializer runtime validate api)
  add_subdirectory(${folder})
endforeach()

if(NPUC_PYTHON)
  add_subdirectory(api/python python)
endif()
if(NOT SKBUILD)
  include(scripts/cmake/install.cmake)
endif()

if(NPUC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
