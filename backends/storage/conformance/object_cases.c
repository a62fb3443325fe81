#include "cases.h"

#include <string.h>

void case_objects_of_any_size_come_back(suite *run)
{
    static const size_t sizes[] = {0, 1, 511, 4095, 4096, 4097, 65536, MEBIBYTE + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        object made = suite_object(run, sizes[i], "sizes/%zu", sizes[i]);
        call_expect(call_put(run, &made), FLASHSTORE_OK);
        call_expect_bytes(call_read(run, made.name, 0, made.size), &made);
        call_expect(call_read(run, made.name, made.size, 0), FLASHSTORE_OK);
        call_expect(call_read_pieces(run, made.name, NULL, 0), FLASHSTORE_OK);
    }
    object empty = suite_object(run, 0, "sizes/no-pieces");
    call_expect(call_put_pieces(run, empty.name, NULL, 0), FLASHSTORE_OK);
    call_expect(call_read_pieces(run, empty.name, NULL, 0), FLASHSTORE_OK);
}

/* A piece with a copy of its bytes, which start `shift` bytes into their own memory. */
static flashstore_piece copied_piece(suite *run, const object *source, size_t offset, size_t size,
                                     size_t shift)
{
    uint8_t *data = (uint8_t *)suite_allocate(run, shift + size) + shift;
    return (flashstore_piece){offset, memcpy(data, source->bytes + offset, size), size};
}

/* The pieces are the caller's again once the put is done: unchanged, and free to be overwritten. */
static void put_then_overwrite(suite *run, const object *source, const flashstore_piece *pieces,
                               size_t count)
{
    call_expect(call_put_pieces(run, source->name, pieces, count), FLASHSTORE_OK);
    for (size_t i = 0; i < count && !run->abandoned; i++) {
        if (memcmp(pieces[i].data, source->bytes + pieces[i].offset, pieces[i].size) != 0)
            suite_fail(run, "put \"%s\" changed its caller's memory", source->name);
        memset(pieces[i].data, 0, pieces[i].size);
    }
}

void case_a_pack_comes_back_at_any_alignment(suite *run)
{
    const size_t body = (size_t)17 * MEBIBYTE + 48, table = 5003, part = (size_t)3 * MEBIBYTE + 77;
    object pack = suite_object(run, body + table, "aligned/one");
    flashstore_piece *pieces = suite_allocate(run, 2 * sizeof *pieces);
    pieces[0] = copied_piece(run, &pack, 0, body, 0);
    pieces[1] = copied_piece(run, &pack, body, table, 3);
    put_then_overwrite(run, &pack, pieces, 2);
    call_expect_bytes(call_read(run, pack.name, 0, pack.size), &pack);

    static const size_t offsets_and_shifts[][2] = {{8192, 0}, {8192, 1}, {1, 0}, {8292, 100}};
    for (size_t i = 0; i < COUNT_OF(offsets_and_shifts); i++) {
        size_t shift = offsets_and_shifts[i][1];
        flashstore_piece *piece = suite_allocate(run, sizeof *piece);
        *piece = (flashstore_piece){offsets_and_shifts[i][0],
                                    (char *)suite_allocate(run, shift + part) + shift, part};
        call_expect_bytes(call_read_pieces(run, pack.name, piece, 1), &pack);
    }
}

void case_a_put_joins_thousands_of_pieces(suite *run)
{
    const size_t count = 3000, longest = 97;
    object made = suite_object(run, count * longest, "joined/one");
    flashstore_piece *pieces = suite_allocate(run, count * sizeof *pieces);
    made.size = 0;
    for (size_t i = 0; i < count; i++) {
        pieces[i] = copied_piece(run, &made, made.size, i % longest, i % 7);
        made.size += pieces[i].size;
    }
    put_then_overwrite(run, &made, pieces, count);
    call_expect_bytes(call_read(run, made.name, 0, made.size), &made);
}

/* Every third piece is followed by a gap in the object. In memory they run backwards, and each is
 * followed by `guard` bytes that must stay zero. */
static void read_scattered(suite *run, const object *source, size_t count, size_t size,
                           size_t guard)
{
    flashstore_piece *pieces = suite_allocate(run, count * sizeof *pieces);
    uint8_t *memory = suite_allocate(run, count * (size + guard));
    for (size_t i = 0; i < count; i++)
        pieces[i] =
            (flashstore_piece){(i + i / 3) * size, memory + (count - 1 - i) * (size + guard), size};
    call_expect_bytes(call_read_pieces(run, source->name, pieces, count), source);
    for (size_t at = 0; at < count * (size + guard) && !run->abandoned; at++)
        if (at % (size + guard) >= size && memory[at] != 0)
            suite_fail(run, "read \"%s\" wrote outside its pieces", source->name);
}

void case_a_read_fills_its_pieces_and_nothing_else(suite *run)
{
    object made = suite_object(run, (size_t)8 * MEBIBYTE, "scattered/one");
    call_expect(call_put(run, &made), FLASHSTORE_OK);
    read_scattered(run, &made, 2000, 37, 5);
    read_scattered(run, &made, 300, 16384, PAGE_BYTES);
    read_scattered(run, &made, 1, 2 * MEBIBYTE + 16, PAGE_BYTES);
}

void case_a_missing_object_is_not_found(suite *run)
{
    object present = suite_object(run, 10, "missing/present");
    object absent = suite_object(run, 0, "missing/pre");
    call_expect(call_read(run, absent.name, 0, 1), FLASHSTORE_NOT_FOUND);
    call_expect(call_put(run, &present), FLASHSTORE_OK);
    call_expect(call_read(run, absent.name, 0, 1), FLASHSTORE_NOT_FOUND);
    call_expect(call_read_pieces(run, absent.name, NULL, 0), FLASHSTORE_NOT_FOUND);
}

void case_a_read_past_the_end_is_damage(suite *run)
{
    object made = suite_object(run, 5000, "short/some"), empty = suite_object(run, 0, "short/none");
    call_expect(call_put(run, &made), FLASHSTORE_OK);
    call_expect(call_put(run, &empty), FLASHSTORE_OK);
    call_expect(call_read(run, empty.name, 0, 1), FLASHSTORE_DAMAGED);
    call_expect(call_read(run, made.name, 0, made.size + 1), FLASHSTORE_DAMAGED);
    call_expect(call_read(run, made.name, made.size, 1), FLASHSTORE_DAMAGED);
    call_expect(call_read(run, made.name, 0, (size_t)2 * MEBIBYTE), FLASHSTORE_DAMAGED);
    call_expect(call_read(run, made.name, (uint64_t)1 << 32, 1), FLASHSTORE_DAMAGED);

    flashstore_piece *pieces = suite_allocate(run, 2 * sizeof *pieces);
    pieces[0] = (flashstore_piece){0, suite_allocate(run, 10), 10};
    pieces[1] = (flashstore_piece){made.size - 9, suite_allocate(run, 10), 10};
    call_expect(call_read_pieces(run, made.name, pieces, 2), FLASHSTORE_DAMAGED);
    call_expect_bytes(call_read(run, made.name, made.size - 1, 1), &made);
}
