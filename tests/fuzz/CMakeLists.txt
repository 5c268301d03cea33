add_library(npuc_fuzzing OBJECT targets.cpp running.cpp context_mutator.cpp onnx_mutator.cpp)
target_link_libraries(npuc_fuzzing PUBLIC npuc_compiler npuc_data npuc_serializer npuc_interpreter onnx_proto)

add_executable(findings_test findings_test.cpp)
target_link_libraries(findings_test PRIVATE npuc_fuzzing GTest::gtest_main)
add_test(NAME fuzz_findings COMMAND findings_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(NPUC_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer fuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzzer.cpp)  # So that it keeps compiling.
  set_property(TARGET npuc_fuzzing findings_test fuzzer APPEND PROPERTY COMPILE_OPTIONS -O0)
endif()
target_link_libraries(fuzzer PRIVATE npuc_fuzzing)
