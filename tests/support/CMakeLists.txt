foreach(name array bitmap error secret thread workers)
  flashstore_test(support_${name} SOURCES ${name}.c)
endforeach()
