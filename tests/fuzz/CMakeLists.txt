# libFuzzer targets, for `scripts/test fuzz`. They link only the parsers, not the library. Other
# builds just compile them, so that they keep up with what they call.
if(NOT FLASHSTORE_HAVE_S3 OR NOT FLASHSTORE_HAVE_VAULT)
  return()
endif()
set(FLASHSTORE_FUZZ_SECONDS 0 CACHE STRING "How long each fuzzer runs; 0 for a fixed, short run")

set(root ${PROJECT_SOURCE_DIR})
add_library(fuzz_common OBJECT fuzz.c seams.c)
target_include_directories(fuzz_common PUBLIC ${root} ${root}/include ${root}/cli)
target_include_directories(fuzz_common SYSTEM PUBLIC ${curl_INCLUDE_DIR})
target_link_libraries(fuzz_common PUBLIC OpenSSL::Crypto flashstore::expat flashstore::jansson
                                         flashstore::xxhash)

if(FLASHSTORE_SANITIZE MATCHES fuzzer)
  file(GLOB cli_parsers CONFIGURE_DEPENDS ${root}/cli/commands/*.c ${root}/cli/input/*.c)
  foreach(file backends/authority/local/record_file backends/folder/lifetime backends/storage/request
               backends/storage/rocksdb/layout cli/failure cli/output/document cli/output/text
               cli/export/description cli/export/layout
               cli/save/safetensors cli/tree/path cli/tree/pieces cli/tree/tree cli/tree/tree_blob
               gpu/host/codec gpu/host/codec_avx2 gpu/uvm/driver
               gpu/uvm/managed_ranges libflashstore/pipeline/host_mappings
               libflashstore/store/location)
    list(APPEND parsers ${root}/${file}.c)
  endforeach()
  foreach(part support format digest http http_text s3_storage vault_authority)
    list(APPEND parsers $<TARGET_OBJECTS:flashstore_${part}>)
  endforeach()
  add_library(fuzzed STATIC ${parsers} ${cli_parsers})
  target_include_directories(fuzzed PRIVATE $<TARGET_PROPERTY:fuzz_common,INCLUDE_DIRECTORIES>)
  add_custom_target(fuzzers)
endif()

# flashstore_fuzzer(<file> <runs> [WITH <file>...] [WRAP <function>...] [OPTIONS <option>...])
function(flashstore_fuzzer file runs)
  cmake_parse_arguments(fuzzer "" "" "WITH;WRAP;OPTIONS" ${ARGN})
  cmake_path(GET file STEM name)
  set(name fuzz_${name})
  if(NOT TARGET fuzzers)
    target_sources(fuzz_common PRIVATE ${file} ${fuzzer_WITH})
    return()
  endif()
  add_executable(${name} ${file} ${fuzzer_WITH})
  add_dependencies(fuzzers ${name})
  set(wrapped secret_allocate secret_free random_fill socket ${fuzzer_WRAP})
  list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer ${wrapped} ${fuzzer_OPTIONS})
  target_link_libraries(${name} PRIVATE fuzz_common fuzzed)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

  set(length -seed=1 -runs=${runs} -reload=0)
  if(FLASHSTORE_FUZZ_SECONDS)
    set(length -max_total_time=${FLASHSTORE_FUZZ_SECONDS} -use_value_profile=1 corpus/${name})
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  endif()
  add_test(NAME ${name} COMMAND ${name} -max_len=8192 -malloc_limit_mb=64 -timeout=60
                                -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${name}- ${length})
  math(EXPR seconds "${FLASHSTORE_FUZZ_SECONDS} + 600")
  set_tests_properties(${name} PROPERTIES TIMEOUT ${seconds})
endfunction()

set(remote WITH backends/simulated_machine.c backends/simulated_server.c
           WRAP access command_output opendir retry_after secure_getenv text_file_read)

flashstore_fuzzer(format/catalog.c 5000)
flashstore_fuzzer(format/index_object.c 5000)
flashstore_fuzzer(format/kv_table.c 5000)
flashstore_fuzzer(format/manifest.c 5000 WRAP calloc reallocarray)
flashstore_fuzzer(format/object_name.c 5000)
flashstore_fuzzer(format/pack_table.c 10000)
flashstore_fuzzer(format/part.c 10000)
flashstore_fuzzer(format/record.c 3000)
flashstore_fuzzer(format/split_files.c 5000)
flashstore_fuzzer(format/tail.c 5000)
flashstore_fuzzer(format/wrapped_record.c 5000)
flashstore_fuzzer(backends/mounts.c 3000 WRAP fopen fstatfs)
flashstore_fuzzer(backends/record_file.c 5000)
flashstore_fuzzer(backends/rocksdb_value.c 5000)
flashstore_fuzzer(backends/s3_answer.c 3000 ${remote})
flashstore_fuzzer(backends/s3_settings.c 3000 ${remote})
flashstore_fuzzer(backends/vault.c 3000 ${remote})
# The table of commands leads to all of the library, none of which is called.
flashstore_fuzzer(cli/arguments.c 10000 OPTIONS -no-pie LINKER:--unresolved-symbols=ignore-all)
flashstore_fuzzer(cli/safetensors.c 10000)
flashstore_fuzzer(cli/torch_description.c 10000)
flashstore_fuzzer(cli/tree_blob.c 10000)
flashstore_fuzzer(encoded_page.c 3000 WITH ../gpu/cuda/simulator/threads.c)
flashstore_fuzzer(location.c 5000 WRAP realpath)
flashstore_fuzzer(process_maps.c 5000 WRAP fopen fstat)
