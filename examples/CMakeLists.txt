# flashstore_example(<name> <source>...) builds examples/<name>.
function(flashstore_example name)
  add_executable(example_${name} ${ARGN})
  target_link_libraries(example_${name} PRIVATE flashstore::flashstore)
  set_target_properties(example_${name} PROPERTIES
                        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

flashstore_example(host host.c)
flashstore_example(kv kv.c)
flashstore_example(s3 s3.c)
if(FLASHSTORE_HAVE_CUDA)
  flashstore_example(cuda cuda.cu)
  flashstore_example(decode decode.cu)
endif()

add_executable(flashstore_demo
  demo/demo.c demo/main.c demo/memory.c demo/mischief.c demo/model.c demo/offload.c demo/stop.c)
target_link_libraries(flashstore_demo PRIVATE flashstore::flashstore flashstore::jansson)
set_target_properties(flashstore_demo PROPERTIES OUTPUT_NAME flashstore-demo)
if(FLASHSTORE_HAVE_CUDA)
  target_compile_definitions(flashstore_demo PRIVATE DEMO_CUDA)
  target_link_libraries(flashstore_demo PRIVATE CUDA::cudart_static)
endif()

set(pinned_llama ${PROJECT_BINARY_DIR}/environments/llama-cpp)
find_library(LLAMA_LIBRARY llama HINTS ${pinned_llama}/lib)
find_path(LLAMA_INCLUDE_DIR llama.h HINTS ${pinned_llama}/include)
if(LLAMA_LIBRARY AND LLAMA_INCLUDE_DIR)
  # Not part of `all`, since llama.cpp's API moves. It is linked first, so that its C++ runtime wins.
  add_executable(llama-chat EXCLUDE_FROM_ALL
    llama/chat.c llama/layout.c llama/sequence.c llama/weights.c)
  target_include_directories(llama-chat SYSTEM PRIVATE ${LLAMA_INCLUDE_DIR})
  target_link_libraries(llama-chat PRIVATE ${LLAMA_LIBRARY} flashstore::flashstore flashstore::xxhash)
  set_target_properties(llama-chat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
