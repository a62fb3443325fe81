foreach(name kill_points torture)
  flashstore_test(${name} SOURCES ${name}.c versions.c LINK test_backends LABELS slow)
endforeach()
