foreach(name kill_points torture)
  flashstore_test(${name} SOURCES ${name}.c versions.c LINK test_backends LABELS slow)
endforeach()
set_property(TEST kill_points APPEND PROPERTY LABELS no-tsan)
