/* What encoded pages save, for the commands that show it. */
#ifndef CLI_OUTPUT_ENCODED_H
#define CLI_OUTPUT_ENCODED_H

#include <flashstore/encoding.h>

#include <jansson.h>

/* Prints a line for each encoding that is in use. */
void encoded_print(const flashstore_encoded_usage *usage);

void encoded_describe(json_t *document, const flashstore_encoded_usage *usage);

#endif
