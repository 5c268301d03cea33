npuc_test(tuned npuc_kernels npuc_interpreter)
target_link_options(tuned_test PRIVATE LINKER:--wrap=calloc,--wrap=_Znwm)  # See allocation_test.cpp.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_property(SOURCE emulated_vnni.cpp PROPERTY COMPILE_OPTIONS -O1 ${NPUC_AVX512_OPTIONS})
  set_property(SOURCE emulated_vnni.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  add_test(NAME instruction_sets_stay_apart
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<FILTER:$<TARGET_OBJECTS:npuc_kernels>,INCLUDE,/avx>"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/no_shared_code.cmake)
endif()
