foreach(name local local_faults)
  flashstore_test(authority_${name} SOURCES ${name}.c LINK test_backends)
endforeach()
add_subdirectory(vault)
