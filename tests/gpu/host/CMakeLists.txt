flashstore_test(page_hasher SOURCES page_hasher.c LINK test_devices)
flashstore_test(codec SOURCES codec.c)
flashstore_test(host_device SOURCES host_device.c LINK test_devices)

# On AArch64 the tests above run NEON themselves. A sanitizer would not see inside the emulator.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 OR FLASHSTORE_SANITIZE)
  return()
endif()
find_program(FLASHSTORE_AARCH64_CC aarch64-linux-gnu-gcc)
find_program(FLASHSTORE_AARCH64_QEMU qemu-aarch64)
if(FLASHSTORE_AARCH64_CC)
  execute_process(COMMAND ${FLASHSTORE_AARCH64_CC} -print-file-name=libc.a
                  OUTPUT_VARIABLE aarch64_libc OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT FLASHSTORE_AARCH64_QEMU OR NOT IS_ABSOLUTE "${aarch64_libc}")
  flashstore_skipped_test(blake3_neon "qemu or the compiler for AArch64 is missing: run scripts/setup aarch64")
  return()
endif()

set(flags -std=c${CMAKE_C_STANDARD} -O3 ${FLASHSTORE_C_OPTIONS}
          -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include)
if(FLASHSTORE_WERROR)
  list(APPEND flags -Werror)
endif()
set(objects "")
foreach(path gpu/host/blake3_lanes gpu/host/blake3_neon gpu/host/page_hasher tests/gpu/host/emulated_hasher)
  cmake_path(GET path FILENAME name)
  set(source ${PROJECT_SOURCE_DIR}/${path}.c)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.aarch64.o)
  add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
                     COMMAND ${FLASHSTORE_AARCH64_CC} ${flags} -MD -MF ${object}.d -c ${source} -o ${object})
  list(APPEND objects ${object})
endforeach()
set(program ${CMAKE_CURRENT_BINARY_DIR}/emulated_hasher)
add_custom_command(OUTPUT ${program} DEPENDS ${objects} VERBATIM
                   COMMAND ${FLASHSTORE_AARCH64_CC} -static ${objects} -o ${program})

flashstore_test(blake3_neon SOURCES blake3_neon.c ${program} LINK test_devices)
target_compile_definitions(test_blake3_neon PRIVATE QEMU_PATH="${FLASHSTORE_AARCH64_QEMU}"
                           EMULATED_HASHER_PATH="${program}")
