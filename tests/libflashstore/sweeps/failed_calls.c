/* Fails every allocation, storage request and call to the authority, in every operation. */
#include "support/array.h"
#include "tests/libflashstore/sweeps/sweep.h"
#include "tests/libflashstore/sweeps/trials.h"

static const failure failures[] = {
    {"an allocation fails", CALL_ALLOCATE, 0, FLASHSTORE_NO_MEMORY, false},
    {"a request fails", CALL_STORAGE, 0, FLASHSTORE_IO, false},
    {"a write is done and fails", CALL_PUT | CALL_REMOVE, 0, FLASHSTORE_IO, true},
    {"the storage is full", CALL_PUT, CALL_PUT, FLASHSTORE_NO_SPACE, false},
    {"the authority fails", CALL_AUTHORITY, 0, FLASHSTORE_IO, false},
    {"a swap is lost", CALL_SWAP, 0, FLASHSTORE_OUTCOME_UNKNOWN, false},
    {"a swap's reply is lost", CALL_SWAP, 0, FLASHSTORE_IO, true},
    {"the authority dies after a swap", CALL_SWAP, CALL_AUTHORITY, FLASHSTORE_IO, true},
    {"the storage dies", CALL_STORAGE, CALL_STORAGE, FLASHSTORE_IO, false},
    {"the authority dies", CALL_AUTHORITY, CALL_AUTHORITY, FLASHSTORE_IO, false},
    {"memory runs out", CALL_ALLOCATE, CALL_ALLOCATE, FLASHSTORE_NO_MEMORY, false},
};

static void any_call_may_fail(void **state)
{
    sweep_failures(*state, failures, COUNT_OF(failures), host_subject(), NULL);
}

int main(int count, char **arguments)
{
    (void)count;
    return run_for_operations(any_call_may_fail, NULL, arguments);
}
