/* Guessing which word was meant. */
#ifndef CLI_INPUT_SUGGESTION_H
#define CLI_INPUT_SUGGESTION_H

#include <stddef.h>

/* Set the first two fields and zero the rest. */
typedef struct word_suggestion {
    const char *typed;
    size_t typed_length;
    const char *best; /* NULL while no word has come close */
    size_t best_distance;
} word_suggestion;

void suggestion_consider(word_suggestion *suggestion, const char *word);

#endif
