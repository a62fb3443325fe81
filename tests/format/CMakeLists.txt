flashstore_test(format_bodies SOURCES bodies_test.c LABELS quick no-tsan)
flashstore_test(format_tail SOURCES tail_test.c)
