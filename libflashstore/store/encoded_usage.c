#include "libflashstore/store/encoded_usage.h"

#include <stdlib.h>

#include "libflashstore/arguments.h"
#include "libflashstore/store/page_lookup.h"
#include "libflashstore/store/root.h"

static void add_page(flashstore_encoded_usage *usage, stored_page page)
{
    const page_form *form = stored_page_form(page);
    if (encoding_is_delta(form->encoding)) {
        usage->delta_pages++;
        usage->delta_plain_bytes += form->page_bytes;
        usage->delta_bytes += stored_page_entry(page)->length;
    } else if (form->encoding != ENCODING_PLAIN) {
        usage->compressed_pages++;
        usage->compressed_plain_bytes += form->page_bytes;
        usage->compressed_bytes += stored_page_entry(page)->length;
    }
}

static flashstore_status read_encoded_tables(flashstore *store, pack_index **index,
                                             short_ids *hints)
{
    TRY(store_refresh(store));
    TRY(store_hold_index(store, index));
    for (uint32_t pack = 0; pack < pack_index_count(*index); pack++) {
        catalog_pack listed = pack_index_pack(*index, pack).listed;
        if (!listed.is_removed && pack_has_forms(&listed.summary))
            TRY(short_ids_add(hints, short_id_of(&listed.summary.reference.id)));
    }
    if (hints->count == 0)
        return FLASHSTORE_OK;
    short_ids_sort(hints);
    TRY(store_read_hinted_tables(store, index, hints));
    return pack_index_require_reached(*index);
}

flashstore_status flashstore_usage_encoded(flashstore *store, flashstore_encoded_usage *usage)
{
    REQUIRE(usage);
    TRY(store_enter(store));
    flashstore_encoded_usage found = {0};
    pack_index *index = NULL;
    short_ids hints = {0};
    flashstore_status status = read_encoded_tables(store, &index, &hints);
    for (uint32_t pack = 0; status == FLASHSTORE_OK && pack < pack_index_count(index); pack++) {
        const pack_table *table = pack_index_pack(index, pack).table;
        for (uint32_t entry = 0; table && table->forms && entry < table->summary.page_count;
             entry++)
            add_page(&found, (stored_page){table, {pack, entry}});
    }
    free(hints.items);
    pack_index_release(index);
    TRY(status);
    return STRUCT_OUT(usage, &found);
}

static flashstore_status list_changes(const snapshot_map *from, const snapshot_map *to,
                                      page_query *changes)
{
    for (size_t i = 0; i < to->count; i++) {
        const region_map *after = to->regions[i];
        const region_map *before = from ? snapshot_map_find(from, after->name) : NULL;
        for (uint64_t page = 0; page < after->page_count; page++)
            if (!before || page >= before->page_count ||
                !page_id_equal(&before->ids[page], &after->ids[page]))
                TRY(page_query_add(changes, &after->ids[page]));
    }
    return FLASHSTORE_OK;
}

static flashstore_status add_changes(flashstore *store, const snapshot_map *from,
                                     const snapshot_map *to, pack_index **index,
                                     page_query *changes, flashstore_encoded_usage *usage)
{
    TRY(store_hold_index(store, index));
    if (!pack_index_has_forms(*index))
        return FLASHSTORE_OK;
    TRY(list_changes(from, to, changes));
    TRY(store_search_pages(store, index, changes));
    changes->count = 0;
    TRY(list_changes(from, to, changes));
    for (size_t i = 0; i < changes->count; i++) {
        stored_page found = pack_index_find(*index, changes->ids[i]);
        if (found.table)
            add_page(usage, found);
    }
    return pack_index_require_reached(*index);
}

flashstore_status store_add_encoded_changes(flashstore *store, const snapshot_map *from,
                                            const snapshot_map *to, flashstore_encoded_usage *usage)
{
    pack_index *index = NULL;
    page_query changes = {.hints = &to->hints};
    flashstore_status status = add_changes(store, from, to, &index, &changes, usage);
    free((void *)changes.ids);
    pack_index_release(index);
    return status;
}
