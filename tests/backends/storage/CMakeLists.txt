foreach(name conformance memory uring_conformance uring_directory uring_faults)
  flashstore_test(storage_${name} SOURCES ${name}.c LINK test_backends)
endforeach()
