foreach(name array bitmap error secret thread workers)
  flashstore_test(support_${name} SOURCES ${name}.c)
endforeach()
target_link_options(test_support_secret PRIVATE LINKER:--wrap=mincore,--wrap=munmap)
