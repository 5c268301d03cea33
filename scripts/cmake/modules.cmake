# Below -O2, GCC takes the contents of an empty std::optional for uninitialized values.
function(npuc_optimize_less target level)
  target_compile_options(${target} PRIVATE ${level} $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endfunction()

# Makes the static library npuc_<name> from every source file under the current folder. A subfolder that has a
# CMakeLists.txt is a module of its own. These shorten the build:
#
#   OPTIMIZE -O1   For code that runs once a node, and not once an element.
#   OPTIMIZE -Og   For code that runs once a command.
#   TOGETHER       Compiles the files in batches, which share their templates' code. So no two of the module's files may
#                  define the same name, even in an unnamed namespace.
#   HEADERS        Another set of precompiled headers than the usual one.
function(npuc_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TOGETHER" "OPTIMIZE;HEADERS" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB submodules */CMakeLists.txt)
  foreach(submodule IN LISTS submodules)
    cmake_path(GET submodule PARENT_PATH folder)
    file(GLOB_RECURSE theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  add_library(npuc_${name} STATIC ${sources})
  target_include_directories(npuc_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                                 $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include>)
  target_link_libraries(npuc_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(arg_OPTIMIZE)
    npuc_optimize_less(npuc_${name} ${arg_OPTIMIZE})
  endif()
  set_target_properties(npuc_${name} PROPERTIES UNITY_BUILD ${arg_TOGETHER} UNITY_BUILD_BATCH_SIZE 10)
  if(NOT arg_HEADERS)
    set(arg_HEADERS npuc_headers)
  endif()
  npuc_use_precompiled(npuc_${name} ${arg_HEADERS})
  set_property(GLOBAL APPEND PROPERTY NPUC_MODULES npuc_${name})
endfunction()

# Makes the test program <name>_test from every source file under the current folder.
function(npuc_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)  # Tests take far longer to optimize than to run.
  npuc_use_precompiled(${name}_test npuc_test_headers)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
