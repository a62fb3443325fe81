#include "gpu/host/steps.h"

#include "support/array.h"

/* One page can go to many fragments, so a step counts the bytes that it writes as well as those
 * that it holds. */
static step take_pages(const lane_batch *work, uint32_t *page, uint32_t *piece)
{
    step taken = {.first_page = *page, .first_fragment = *piece};
    uint64_t bytes = 0;
    for (; *page < work->page_count && bytes < STEP_BYTES && taken.page_count < STEP_PAGES;
         ++*page, taken.page_count++) {
        uint64_t moved = 0;
        for (; *piece < work->fragment_count && work->fragments[*piece].page == *page; ++*piece)
            moved += work->fragments[*piece].length;
        bytes += max_u64(moved, round_up(work->pages[*page].length, PAGE_ALIGNMENT));
    }
    taken.fragment_count = *piece - taken.first_fragment;
    return taken;
}

static step take_fragments(const lane_batch *work, uint32_t *piece, uint64_t *offset)
{
    step taken = {.first_fragment = *piece, .staging_offset = *offset};
    for (; *piece < work->fragment_count && *offset - taken.staging_offset < STEP_BYTES; ++*piece)
        *offset += round_up(work->fragments[*piece].length, PAGE_ALIGNMENT);
    taken.fragment_count = *piece - taken.first_fragment;
    return taken;
}

size_t steps_plan(const lane_batch *work, lane_task task, step *steps)
{
    size_t count = 0;
    /* All pages of blocks share the fragments, so no step takes any. */
    uint32_t piece = task_is_for_blocks(task) ? work->fragment_count : 0;
    for (uint32_t page = task == LANE_DECODE ? work->stored_count : 0;
         task_has_pages(task) && page < work->page_count;)
        steps[count++] = take_pages(work, &page, &piece);
    for (uint64_t offset = 0; piece < work->fragment_count;)
        steps[count++] = take_fragments(work, &piece, &offset);
    return count;
}
