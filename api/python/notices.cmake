# Puts into the wheel's licenses/ folder the notices of all that is compiled into it or carried in it. They come from
# the packages that the build used, so they fit those versions.
set(notices ${PROJECT_BINARY_DIR}/licenses)
file(REMOVE_RECURSE ${notices})

file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/cmake/debian-packages.txt packages REGEX "^lib|^nlohmann")
list(TRANSFORM packages REPLACE " .*" "")
foreach(package IN LISTS packages ITEMS libbz2-1* liblzma5* libssl3*)  # libzip may need these, and auditwheel adds them.
  file(GLOB found ${NPUC_UNPACKED}/usr/share/doc/${package}/copyright /usr/share/doc/${package}/copyright)
  if(NOT found)
    continue()
  endif()
  list(GET found 0 notice)
  string(REGEX REPLACE "-dev$|-?[0-9]\\*$" "" name ${package})
  configure_file(${notice} ${notices}/${name}.txt COPYONLY)

  # Debian refers to the common licences by their path.
  file(READ ${notice} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[-A-Za-z0-9.]*[A-Za-z0-9]" common "${text}")
  foreach(licence IN LISTS common)
    if(EXISTS ${licence})
      cmake_path(GET licence FILENAME name)
      configure_file(${licence} ${notices}/common-licenses/${name} COPYONLY)
    endif()
  endforeach()
endforeach()

file(GLOB notice ${nanobind_root}-*.dist-info/licenses/LICENSE)
if(notice)
  configure_file(${notice} ${notices}/nanobind.txt COPYONLY)
endif()

# nanobind compiles in robin-map, whose notice is only at the top of its header.
file(READ ${nanobind_root}/ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" "#ifndef" length)
string(SUBSTRING "${header}" 0 ${length} notice)
file(WRITE ${notices}/robin-map.txt "${notice}")

install(DIRECTORY ${notices} DESTINATION ${SKBUILD_METADATA_DIR})
