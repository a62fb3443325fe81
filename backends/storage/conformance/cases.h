/* The cases. Each works in a folder of its own, and has no request in flight when it returns. */
#ifndef BACKENDS_STORAGE_CONFORMANCE_CASES_H
#define BACKENDS_STORAGE_CONFORMANCE_CASES_H

#include "call.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

void case_objects_of_any_size_come_back(suite *run);
void case_a_pack_comes_back_at_any_alignment(suite *run);
void case_a_put_joins_thousands_of_pieces(suite *run);
void case_a_read_fills_its_pieces_and_nothing_else(suite *run);
void case_a_missing_object_is_not_found(suite *run);
void case_a_read_past_the_end_is_damage(suite *run);

void case_every_valid_name_works(suite *run);
void case_a_list_matches_any_prefix(suite *run);
void case_a_remove_deletes_one_object_and_can_be_repeated(suite *run);

void case_threads_keep_a_thousand_requests_in_flight(suite *run);
void case_an_object_is_seen_whole_or_not_at_all(suite *run);

#endif
