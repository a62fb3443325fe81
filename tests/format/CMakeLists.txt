flashstore_test(format_bodies SOURCES bodies_test.c)
flashstore_test(format_tail SOURCES tail_test.c)
