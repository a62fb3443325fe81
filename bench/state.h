/* Changing and checking the state under test. */
#ifndef BENCH_STATE_H
#define BENCH_STATE_H

#include "platform/platform.h"

/* 1% of the state's whole pages, and at least one. */
size_t state_pages_to_change(span state);

/* Draws that many whole pages at random, none below `first_page`. Returns their numbers in rising
 * order, from calloc(). */
uint32_t *state_draw_pages(span state, uint64_t first_page, uint64_t seed);

/* Inverts one word in each of 1% of the pages, drawn at random by `seed`, and returns the bytes of
 * those pages. The same call again undoes it. */
uint64_t state_change(const platform *on, span state, uint64_t seed);

/* Ends the process unless every byte is as fill() writes it. */
void state_verify(const platform *on, span state, uint64_t seed);

/* Poisons the state, and makes sure that the comparison then rejects every word of it. */
void state_erase(const platform *on, span state, uint64_t seed);

#endif
