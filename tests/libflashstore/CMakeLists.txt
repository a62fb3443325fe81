add_library(test_fixture STATIC fixture.c)
target_link_libraries(test_fixture PUBLIC test_harness)

foreach(name commit damage history open restore save)
  flashstore_test(${name} SOURCES ${name}_test.c LINK test_fixture)
endforeach()
