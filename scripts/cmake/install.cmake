# `cmake --install`: the command, the public headers, two libraries, and the files for find_package(npuc).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The folders' own libraries are not public, so their objects are gathered into two.
set(runtime_modules npuc_support npuc_ir npuc_kernels npuc_serializer npuc_interpreter npuc_executors npuc_target npuc_runtime)
get_property(compiler_modules GLOBAL PROPERTY NPUC_MODULES)
list(REMOVE_ITEM compiler_modules ${runtime_modules})
foreach(name IN ITEMS runtime compiler)
  list(TRANSFORM ${name}_modules REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(npuc-${name} STATIC ${objects})
  set_target_properties(npuc-${name} PROPERTIES LINKER_LANGUAGE CXX)
endforeach()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/npuc)
configure_package_config_file(scripts/cmake/npucConfig.cmake.in package/npucConfig.cmake INSTALL_DESTINATION ${config_folder}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(package/npucConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS npuc npuc-runtime npuc-compiler)
install(DIRECTORY api/include/npuc TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${config_folder})
