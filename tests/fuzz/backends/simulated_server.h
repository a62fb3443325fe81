/* A libcurl that has no network, and answers each request with the next part of the input: header
 * lines, an empty line and a body. It fails the run if a request has a line break where none may
 * be.
 */
#ifndef TESTS_FUZZ_BACKENDS_SIMULATED_SERVER_H
#define TESTS_FUZZ_BACKENDS_SIMULATED_SERVER_H

#include "tests/fuzz/fuzz.h"

#define ANSWER(status, body) "HTTP/1.1 " #status "\n\n" body

void server_will_answer(fuzz_bytes answers);

#endif
