# `flashstore run`: the supervisor, which is part of the command line, its helper, and the library
# that it preloads. The last two lie in the folder "flashstore" beside libflashstore.

include_directories(${PROJECT_SOURCE_DIR})

add_library(flashstore_process OBJECT
  failure.c protocol.c random.c task.c tree.c
  image/digest.c image/entries.c image/file.c image/image.c image/libraries.c image/lists.c
  image/open_files.c image/page_copier.c image/shared_memory.c
  supervisor/checkpoint.c supervisor/control.c supervisor/criu.c supervisor/descriptors.c
  supervisor/examine.c supervisor/pause.c supervisor/program.c supervisor/resume.c supervisor/run.c
  supervisor/signals.c supervisor/streams.c supervisor/suspend.c supervisor/tools.c
  supervisor/tracing.c)
target_include_directories(flashstore_process INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(flashstore_process PUBLIC flashstore::flashstore flashstore::jansson
                      flashstore::xxhash Threads::Threads ${CMAKE_DL_LIBS})

add_executable(flashstore_helper helper/init.c helper/main.c)
set_target_properties(flashstore_helper PROPERTIES OUTPUT_NAME helper)
set(tools flashstore_helper)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(flashstore_preload MODULE preload/libuv.c)
  set_target_properties(flashstore_preload PROPERTIES OUTPUT_NAME flashstore-preload)
  target_sources(flashstore_helper PRIVATE helper/remote_call.c helper/requests.c helper/tracees.c
                 helper/tracer.c helper/undo.c)
  target_compile_definitions(flashstore_process PRIVATE HAS_PRELOAD HAS_TRACER)
  target_compile_definitions(flashstore_helper PRIVATE HAS_TRACER)
  list(APPEND tools flashstore_preload)
endif()

if(TARGET flashstore_preload AND TARGET CUDA::cuda_driver)
  target_sources(flashstore_process PRIVATE cuda_driver.c gpu/agent_link.c gpu/blocks.c
                 gpu/clients.c gpu/description.c gpu/descriptor_room.c gpu/machine.c gpu/pause.c)

  # The library exports every name that the toolkit's driver does.
  get_target_property(driver CUDA::cuda_driver LOCATION)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${driver}
                  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T cu[A-Z][A-Za-z0-9_]*" names "${symbols}")
  list(TRANSFORM names REPLACE " T (.*)" " X(\\1)")
  list(JOIN names "" names)
  file(GENERATE OUTPUT driver_exports.h CONTENT "#define DRIVER_EXPORTS(X)${names}\n")

  target_sources(flashstore_preload PRIVATE
    cuda_driver.c protocol.c preload/agent.c preload/blocks.c preload/connections.c
    preload/contexts.c preload/entry_points.c preload/forks.c preload/gate.c preload/loans.c
    preload/obstacles.c preload/plain_memory.c preload/state.c preload/virtual_memory.c)
  target_include_directories(flashstore_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(flashstore_preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  foreach(target flashstore_process flashstore_preload)
    target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  endforeach()
else()
  target_sources(flashstore_process PRIVATE gpu/without_cuda.c)
endif()

# These become part of the program, which a sanitizer's runtime would not suit.
foreach(tool IN LISTS tools)
  target_compile_options(${tool} PRIVATE -fno-sanitize=all)
  target_link_options(${tool} PRIVATE -fno-sanitize=all)
endforeach()
set(folder ${PROJECT_BINARY_DIR}/lib/flashstore)
set_target_properties(${tools} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder}
                      LIBRARY_OUTPUT_DIRECTORY ${folder})
add_custom_target(flashstore_process_tools)
add_dependencies(flashstore_process_tools ${tools})

if(SKBUILD)
  install(TARGETS ${tools} DESTINATION flashstore/lib/flashstore COMPONENT python)
else()
  install(TARGETS ${tools} DESTINATION ${CMAKE_INSTALL_LIBDIR}/flashstore)
endif()
