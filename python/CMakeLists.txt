# The Python package. PYTHONPATH=<build>/python finds it; a wheel installs the component `python`.

find_package(Python 3.11 QUIET COMPONENTS Interpreter)
if(NOT Python_FOUND)
  message(STATUS "flashstore: the Python package is off, for want of Python 3.11")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/flashstore)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS flashstore/*.py flashstore/py.typed)
file(GLOB subpackages CONFIGURE_DEPENDS flashstore/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__.py$" "")
foreach(source IN LISTS sources subpackages ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/flashstore/*.h)
add_custom_command(OUTPUT ${package}/_declarations.py DEPENDS declare.py ${headers} VERBATIM
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/declare.py
                           ${package}/_declarations.py $<TARGET_SONAME_FILE_NAME:flashstore>
                           ${headers})

add_library(flashstore_switch MODULE switch.c)
target_include_directories(flashstore_switch PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(flashstore_switch PROPERTIES OUTPUT_NAME flashstore-switch)

add_custom_target(flashstore_python ALL DEPENDS ${package}/_declarations.py)
add_dependencies(flashstore_python flashstore flashstore_cli flashstore_switch)

if(SKBUILD)
  install(FILES ${package}/_declarations.py DESTINATION flashstore COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:flashstore_cli> DESTINATION flashstore/bin COMPONENT python)
  install(TARGETS flashstore_switch DESTINATION flashstore/lib COMPONENT python)
  # A wheel holds no links, so the one file has the name that the command line asks for.
  install(PROGRAMS $<TARGET_FILE:flashstore> RENAME $<TARGET_SONAME_FILE_NAME:flashstore>
          DESTINATION flashstore/lib COMPONENT python)
endif()
