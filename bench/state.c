#include "state.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fatal.h"
#include "platform/pattern.h"
#include "units.h"

#define PAGE_WORDS (PAGE_BYTES / 8)

uint64_t state_change(const platform *on, span state, uint64_t seed)
{
    uint64_t pages = state.size / PAGE_BYTES, wanted = larger(pages / 100, 1), taken = 0;
    uint64_t *words = must_allocate(wanted, sizeof *words);
    /* Selection sampling: it takes exactly `wanted` pages, and every such set is as likely. */
    for (uint64_t page = 0; page < pages; page++)
        if (pattern_word(seed, 2 * page) % (pages - page) < wanted - taken)
            words[taken++] = page * PAGE_WORDS + pattern_word(seed, 2 * page + 1) % PAGE_WORDS;
    on->invert(state, words, taken);
    free(words);
    return taken * PAGE_BYTES;
}

void state_verify(const platform *on, span state, uint64_t seed)
{
    uint64_t wrong = on->count_wrong(state, seed);
    if (wrong)
        fatal("%" PRIu64 " of %" PRIu64 " words differ from what was saved", wrong, state.size / 8);
}

void state_erase(const platform *on, span state, uint64_t seed)
{
    on->poison(state);
    if (on->count_wrong(state, seed) != state.size / 8)
        fatal("the comparison accepts poisoned memory");
}
