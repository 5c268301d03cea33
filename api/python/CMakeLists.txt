execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_folder
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_folder)
  message(FATAL_ERROR "The Python package needs nanobind:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# pip keeps nanobind in a new temporary folder each time. A copy has one path, which ccache needs.
cmake_path(GET nanobind_folder PARENT_PATH nanobind_root)
file(COPY ${nanobind_root}/ DESTINATION ${PROJECT_BINARY_DIR}/nanobind)
include(${PROJECT_BINARY_DIR}/nanobind/cmake/nanobind-config.cmake)

# A domain of its own keeps this module's types and exception handling apart from other nanobind modules'.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_DOMAIN npuc NB_SUPPRESS_WARNINGS PROTECT_STACK ${sources})
target_link_libraries(_native PRIVATE npuc_compiler nlohmann_json::nlohmann_json)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_source_files_properties(native/module.cpp PROPERTIES COMPILE_DEFINITIONS NPUC_VERSION="${PROJECT_VERSION}")

if(NOT SKBUILD)
  # With build/python on its path, Python finds the package as pip would have laid it out.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/npuc)
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  add_dependencies(_native npuc)
  file(MAKE_DIRECTORY ${package}/bin)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/npuc ${package}/bin/npuc SYMBOLIC)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi npuc/*.typed npuc/*.h
       npuc/*.cpp)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
  endforeach()
  return()
endif()

install(TARGETS _native npuc LIBRARY DESTINATION npuc RUNTIME DESTINATION npuc/bin)
install(FILES _npuc_command.py DESTINATION .)
include(notices.cmake)

# `pip install .` cannot run auditwheel, so it copies the libraries that a system may lack. Those left out are on any
# system that has Python and pip.
option(NPUC_CARRY_LIBRARIES "Copy the libraries into the package; off where auditwheel will" ON)
if(NOT NPUC_CARRY_LIBRARIES)
  return()
endif()

# RPATH, unlike RUNPATH, also holds for what the carried libraries need of each other.
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(npuc PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
target_link_options(npuc PRIVATE LINKER:--disable-new-dtags)
install(CODE "set(command \"$<TARGET_FILE:npuc>\")")
install(SCRIPT carry_libraries.cmake)
