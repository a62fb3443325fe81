# The library is compiled in parts, a folder each, and linked once shared and once static. Tests
# link flashstore_inner, which keeps the inner names.

# flashstore_part(<name> SOURCES <file>... [LINK <target>...]) defines flashstore_<name>.
function(flashstore_part name)
  cmake_parse_arguments(part "" "" "SOURCES;LINK" ${ARGN})
  add_library(flashstore_${name} OBJECT ${part_SOURCES})
  target_include_directories(flashstore_${name} PUBLIC
                             ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(flashstore_${name} PRIVATE FLASHSTORE_NO_WRAPPERS)
  target_link_libraries(flashstore_${name} PUBLIC Threads::Threads ${part_LINK})
  set_property(GLOBAL APPEND PROPERTY FLASHSTORE_OBJECTS $<TARGET_OBJECTS:flashstore_${name}>)
  set_property(GLOBAL APPEND PROPERTY FLASHSTORE_LINK ${part_LINK})
endfunction()

function(flashstore_link_libraries)
  get_property(objects GLOBAL PROPERTY FLASHSTORE_OBJECTS)
  get_property(libraries GLOBAL PROPERTY FLASHSTORE_LINK)
  add_library(flashstore SHARED ${objects})
  # One object whose inner names are local, so that they cannot clash with a program's own.
  set(merged ${PROJECT_BINARY_DIR}/libflashstore/flashstore.o)
  add_library(flashstore_inner STATIC ${objects})
  add_custom_command(OUTPUT ${merged} DEPENDS flashstore_inner VERBATIM
                     COMMAND ${CMAKE_LINKER} -r -o ${merged}
                             --whole-archive $<TARGET_FILE:flashstore_inner>
                     COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=flashstore_* ${merged})
  add_library(flashstore_static STATIC ${merged})
  foreach(target flashstore flashstore_static flashstore_inner)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME flashstore LINKER_LANGUAGE C)
    target_link_libraries(${target} PRIVATE Threads::Threads ${libraries})
    target_include_directories(${target} INTERFACE
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endforeach()
  set_target_properties(flashstore_inner PROPERTIES OUTPUT_NAME flashstore-inner)
  add_library(flashstore::flashstore ALIAS flashstore)

  set(symbols ${PROJECT_SOURCE_DIR}/libflashstore/flashstore.map)
  target_link_options(flashstore PRIVATE LINKER:--version-script=${symbols})
  # Only source is promised, so the loader must refuse a program that another release built.
  set_target_properties(flashstore PROPERTIES VERSION ${PROJECT_VERSION} LINK_DEPENDS ${symbols}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()
