# What `cmake --install` installs. Its parts find each other by relative paths, so it can be moved.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/flashstore)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
set(generated ${PROJECT_BINARY_DIR}/package)

set_target_properties(flashstore_static PROPERTIES EXPORT_NAME static)
set_target_properties(flashstore_conformance PROPERTIES EXPORT_NAME conformance)
install(TARGETS flashstore flashstore_conformance EXPORT flashstore-targets)
# Apart, so that users of the shared library need not have what the static one calls.
install(TARGETS flashstore_static EXPORT flashstore-static-targets)
install(DIRECTORY include/flashstore TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(search_path "$ORIGIN/${lib_from_bin}" "$ORIGIN/../lib")
list(REMOVE_DUPLICATES search_path)
set_target_properties(flashstore_cli PROPERTIES INSTALL_RPATH "${search_path}")
# To replace a search path when it installs, CMake would pad it with empty entries, and each of
# those loads libraries from the current directory.
set_target_properties(flashstore flashstore_cli PROPERTIES
                      INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS flashstore_cli)

# Making the man page runs the program, which a sanitizer may not let start on a recent kernel.
if(NOT CMAKE_CROSSCOMPILING AND NOT FLASHSTORE_SANITIZE)
  set(template ${PROJECT_SOURCE_DIR}/docs/flashstore.1.in)
  set(page ${generated}/flashstore.1)
  add_custom_command(OUTPUT ${page} DEPENDS flashstore_cli ${template} cmake/ManPage.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:flashstore_cli>
                             -DTEMPLATE=${template} -DPAGE=${page}
                             -P ${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake)
  add_custom_target(flashstore_man_page ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

find_package(Python 3.11 QUIET COMPONENTS Interpreter)
if(Python_FOUND)
  set(reference ${PROJECT_BINARY_DIR}/reference.html)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h)
  add_custom_command(OUTPUT ${reference} DEPENDS docs/reference.py ${headers} VERBATIM
                     COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/docs/reference.py
                             ${reference} ${PROJECT_SOURCE_DIR}/include)
  add_custom_target(flashstore_reference ALL DEPENDS ${reference})
  install(FILES ${reference} TYPE DOC OPTIONAL)
endif()

# Sets `flags` to what links `dependency`, which is an imported target or a library's name.
function(flashstore_link_flags dependency)
  if(dependency MATCHES "^-")
    set(flags ${dependency})
  elseif(NOT TARGET ${dependency})
    set(flags -l${dependency})
  else()
    get_target_property(file ${dependency} LOCATION)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(GET file STEM name)
    string(REGEX REPLACE "^lib" "-l" flags ${name})
    if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
      list(PREPEND flags -L${folder})
    endif()
  endif()
  set(flags ${flags} PARENT_SCOPE)
endfunction()

get_property(dependencies GLOBAL PROPERTY FLASHSTORE_LINK)
list(REMOVE_ITEM dependencies Threads::Threads)
list(REMOVE_DUPLICATES dependencies)
set(private_flags "")
foreach(dependency IN LISTS dependencies)
  flashstore_link_flags(${dependency})
  list(APPEND private_flags ${flags})
endforeach()
list(APPEND private_flags -pthread)
list(JOIN private_flags " " private_flags)

cmake_path(ABSOLUTE_PATH pkgconfig_folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE full_pkgconfig_folder)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${full_pkgconfig_folder}
           OUTPUT_VARIABLE prefix_from_pkgconfig)
foreach(kind LIBDIR INCLUDEDIR)
  cmake_path(APPEND pkgconfig_${kind} "\${prefix}" ${CMAKE_INSTALL_${kind}})
endforeach()
configure_file(cmake/flashstore.pc.in ${generated}/flashstore.pc @ONLY)
install(FILES ${generated}/flashstore.pc DESTINATION ${pkgconfig_folder})

list(FILTER dependencies INCLUDE REGEX "::")
list(JOIN dependencies " " imported_dependencies)
configure_file(cmake/flashstore-config.cmake.in ${generated}/flashstore-config.cmake @ONLY)
write_basic_package_version_file(${generated}/flashstore-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/flashstore-config.cmake ${generated}/flashstore-config-version.cmake
              cmake/FindLibrary.cmake
        DESTINATION ${package_folder})
foreach(export flashstore-targets flashstore-static-targets)
  install(EXPORT ${export} NAMESPACE flashstore:: DESTINATION ${package_folder})
endforeach()
