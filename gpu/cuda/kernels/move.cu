/* Copies fragments between the application's memory and a lane's buffer. */
#include "gpu/cuda/kernels/warps.h"

/* The part of a fragment that one warp moves. */
MATH_FUNCTION fragment find_tile(const move_arguments *arguments, uint32_t number)
{
    work_unit unit = find_unit(arguments->tiles, number);
    fragment tile = arguments->fragments[unit.item];
    uint32_t skipped = unit.place * TILE_BYTES;
    tile.address += skipped;
    tile.page_offset += skipped;
    tile.length = at_most(tile.length - skipped, TILE_BYTES);
    return tile;
}

MATH_FUNCTION uint8_t *in_buffer(const move_arguments *arguments, fragment tile)
{
    uint64_t offset = arguments->pages ? arguments->pages[tile.page].offset
                                       : (uint64_t)tile.page * PAGE_ALIGNMENT;
    return arguments->buffer + offset + tile.page_offset;
}

KERNEL(MOVE_THREADS, 4) gather_fragments(move_arguments arguments)
{
    FOR_EACH_WARP(warp, arguments.tiles.unit_count)
    {
        fragment tile = find_tile(&arguments, warp);
        copy_in_warp(in_buffer(&arguments, tile), (const uint8_t *)tile.address, tile.length,
                     thread_in_warp());
    }
}

KERNEL(MOVE_THREADS, 4) copy_control(copy_arguments arguments)
{
    FOR_EACH_THREAD(number, arguments.count)
    {
        arguments.to[number] = arguments.from[number];
    }
}

MATH_FUNCTION page_status verify_page(const move_arguments *arguments, uint32_t page)
{
    const batch_page *expected = &arguments->pages[page];
    if (words_differ(arguments->tags[page].words, expected->tag, 4))
        return PAGE_BAD_TAG;
    const uint32_t *id = (const uint32_t *)expected->id.bytes;
    if (id[6] == MESSAGE_SUFFIX_LOW && id[7] == MESSAGE_SUFFIX_HIGH)
        return PAGE_GOOD;
    return words_differ(arguments->ids[page].words, expected->id.bytes, 8) ? PAGE_BAD_ID
                                                                           : PAGE_GOOD;
}

/* Each warp verifies its tile's page again, which is cheaper than another launch. */
KERNEL(MOVE_THREADS, 4) scatter_fragments(move_arguments arguments)
{
    FOR_EACH_THREAD(page, arguments.page_count)
    {
        arguments.statuses[page] = verify_page(&arguments, page);
    }
    FOR_EACH_WARP(warp, arguments.tiles.unit_count)
    {
        fragment tile = find_tile(&arguments, warp);
        bool zeros = tile.page == ZERO_PAGE;
        if (zeros || verify_page(&arguments, tile.page) == PAGE_GOOD)
            copy_in_warp((uint8_t *)tile.address, zeros ? NULL : in_buffer(&arguments, tile),
                         tile.length, thread_in_warp());
    }
}
