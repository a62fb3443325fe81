/* Fails every allocation, storage request and call to the authority, in every operation. */
#include "support/array.h"
#include "tests/libflashstore/sweeps/sweep.h"
#include "tests/libflashstore/sweeps/trials.h"

static const failure failures[] = {
    {"an allocation fails", CALL_ALLOCATE, 0, FLASHSTORE_NO_MEMORY, 100, false},
    {"memory runs out", CALL_ALLOCATE, CALL_ALLOCATE, FLASHSTORE_NO_MEMORY, 12, false},
    {"OpenSSL fails", CALL_OPENSSL, 0, FLASHSTORE_IO, 12, false},
    {"a request fails", CALL_STORAGE, 0, FLASHSTORE_IO, 150, false},
    {"a write is done and fails", CALL_PUT | CALL_REMOVE, 0, FLASHSTORE_IO, 12, true},
    {"the storage is full", CALL_PUT, CALL_PUT, FLASHSTORE_NO_SPACE, 12, false},
    {"the storage dies", CALL_STORAGE, CALL_STORAGE, FLASHSTORE_IO, 12, false},
    {"the authority fails", CALL_AUTHORITY, 0, FLASHSTORE_IO, 50, false},
    {"the authority dies", CALL_AUTHORITY, CALL_AUTHORITY, FLASHSTORE_IO, 12, false},
    {"a swap is lost", CALL_SWAP, 0, FLASHSTORE_OUTCOME_UNKNOWN, 50, false},
    {"a swap's reply is lost", CALL_SWAP, 0, FLASHSTORE_IO, 50, true},
    {"the authority dies after a swap", CALL_SWAP, CALL_AUTHORITY, FLASHSTORE_IO, 50, true},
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
