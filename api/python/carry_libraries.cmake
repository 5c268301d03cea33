# Runs while a wheel is laid out. It copies the libraries that `command` loads, each under the one name that it is
# loaded by, since a wheel holds no links.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${command} RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX others
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z|bz2|lzma|crypto)\\.so")
foreach(name IN LISTS others_FILENAMES)
  list(GET others_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} library)
  file(INSTALL ${library} DESTINATION ${CMAKE_INSTALL_PREFIX}/npuc/lib RENAME ${name})
endforeach()
