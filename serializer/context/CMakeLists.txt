npuc_module(serializer TOGETHER PUBLIC npuc_ir PRIVATE ${NPUC_XXHASH})

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/context_generated.h
  COMMAND ${NPUC_FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/context.fbs
  DEPENDS context.fbs)
add_custom_target(npuc_schema DEPENDS ${generated}/context_generated.h)
add_dependencies(npuc_serializer npuc_schema)
target_include_directories(npuc_serializer SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
