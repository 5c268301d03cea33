# A function that an AVX object shares with others could be the copy that the linker keeps, and crash an older CPU.
# A static constructor there would do the same before main().
if(NOT OBJECTS)
  message(FATAL_ERROR "no objects were given")
endif()
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only --demangle ${object} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [TW] [^_\n][^\n]*|_GLOBAL__sub_I[^\n]*" shared "${symbols}")
  if(shared)
    message(FATAL_ERROR "${object} shares ${shared}")
  endif()
endforeach()
