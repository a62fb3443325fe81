#include "libflashstore/upkeep/base_marks.h"

#include <stdlib.h>

#include "libflashstore/store/damage.h"
#include "support/array.h"

typedef struct base_marker {
    mark_phase *marked;
    stored_pages unfollowed; /* marked pages whose bases and other copies may not be */
    stored_pages copies;
    page_location last; /* where the last page was found */
    bool was_guessed;   /* that was just after the one before */
} base_marker;

static bool is_suspect(const mark_phase *marked, stored_page page)
{
    return store_suspects(marked->total.store, &page.table->summary.reference.id);
}

/* The index may be ahead of the mark phase, whose result then counts for nothing. */
static pack_use *use_of(const mark_phase *marked, stored_page page)
{
    return page.at.pack < marked->pack_count && marked->packs[page.at.pack].pages
               ? &marked->packs[page.at.pack]
               : NULL;
}

static flashstore_status mark(base_marker *self, stored_page page)
{
    pack_use *use = use_of(self->marked, page);
    if (!use || bitmap_has(use->pages, page.at.entry))
        return FLASHSTORE_OK;
    if (!use->bases &&
        !(use->bases = calloc(bitmap_words(use->pack.summary.page_count), sizeof *use->bases)))
        return FAIL_NO_MEMORY();
    bitmap_set(use->bases, page.at.entry);
    pack_use_mark(use, page.at.entry, true);
    return stored_page_form(page)->depth > 0 ? stored_pages_add(&self->unfollowed, page)
                                             : FLASHSTORE_OK;
}

/* Whether any chain that has `copy` could have `other` in its place. */
static bool can_replace(stored_page other, stored_page copy)
{
    const page_form *form = stored_page_form(other), *replaced = stored_page_form(copy);
    return form->depth == 0 ||
           (form->depth == replaced->depth && page_id_equal(&form->base, &replaced->base));
}

/* Neighbouring deltas mostly have neighbouring bases. A pack that shares no page with another has
 * the only copy, which spares the lookup. */
static flashstore_status find_copies(base_marker *self, const page_id *id)
{
    stored_page next = {.at = {self->last.pack, self->last.entry + 1}};
    const pack_use *use = use_of(self->marked, next);
    next.table = use && use->changes_seen == 0 ? use->table : NULL;
    self->was_guessed = next.table && next.at.entry < next.table->summary.page_count &&
                        page_id_equal(&stored_page_entry(next)->id, id);
    self->copies.count = 0;
    TRY(self->was_guessed ? stored_pages_add(&self->copies, next)
                          : pack_index_find_copies(self->marked->index, id, &self->copies));
    if (self->copies.count > 0)
        self->last = self->copies.items->at;
    return FLASHSTORE_OK;
}

/* Marks a page of which a copy of at most that depth is needed. */
static flashstore_status keep_page(base_marker *self, const page_id *id, uint32_t most_depth)
{
    mark_phase *marked = self->marked;
    TRY(find_copies(self, id));
    const stored_page *copies = self->copies.items;
    bool has_usable_copy = false;
    for (size_t i = 0; i < self->copies.count; i++) {
        has_usable_copy |= stored_page_form(copies[i])->depth <= most_depth;
        if (i == 0 || !can_replace(copies[0], copies[i]) || is_suspect(marked, copies[0]))
            TRY(mark(self, copies[i]));
    }
    marked->has_missing_pages |= !has_usable_copy;
    return FLASHSTORE_OK;
}

static flashstore_status follow_pack(base_marker *self, uint32_t pack)
{
    const pack_use *use = &self->marked->packs[pack];
    const uint64_t count = use->pack.summary.page_count;
    for (uint64_t entry = 0; (entry = bitmap_next(use->pages, entry, count)) < count; entry++) {
        stored_page page = {use->table, {pack, (uint32_t)entry}};
        if (use->bases && bitmap_has(use->bases, entry))
            continue;
        if (use->changes_seen > 0)
            TRY(keep_page(self, &stored_page_entry(page)->id, MAX_DELTA_DEPTH));
        if (stored_page_form(page)->depth > 0)
            TRY(stored_pages_add(&self->unfollowed, page));
    }
    /* Depth by depth, so that the lookups of neighbours can be prefetched. */
    stored_pages *waiting = &self->unfollowed;
    for (size_t i = 0; i < waiting->count; i++) {
        if (!self->was_guessed && i + PREFETCH_DISTANCE < waiting->count)
            pack_index_prefetch(self->marked->index,
                                &stored_page_form(waiting->items[i + PREFETCH_DISTANCE])->base);
        const page_form *form = stored_page_form(waiting->items[i]);
        TRY(keep_page(self, &form->base, form->depth - 1U));
    }
    waiting->count = 0;
    return FLASHSTORE_OK;
}

/* Lookups find one copy of a page that is no delta. If that one is suspect, this keeps the rest. */
static flashstore_status keep_hidden_copies(base_marker *self, uint32_t pack)
{
    const mark_phase *marked = self->marked;
    const pack_use *use = &marked->packs[pack];
    for (uint32_t entry = 0; entry < use->pack.summary.page_count; entry++) {
        stored_page page = {use->table, {pack, entry}};
        stored_page found = pack_index_find(marked->index, &stored_page_entry(page)->id);
        const pack_use *other = found.table ? use_of(marked, found) : NULL;
        if (stored_page_form(page)->depth == 0 && other &&
            bitmap_has(other->pages, found.at.entry) && is_suspect(marked, found))
            TRY(mark(self, page));
    }
    return FLASHSTORE_OK;
}

static flashstore_status mark_all(base_marker *self)
{
    const mark_phase *marked = self->marked;
    for (uint32_t pack = 0; pack < marked->pack_count; pack++) {
        const pack_use *use = &marked->packs[pack];
        if (use->table && (use->table->forms || use->changes_seen > 0))
            TRY(follow_pack(self, pack));
    }
    bool has_damage = store_damage_count(marked->total.store) > 0;
    for (uint32_t pack = 0; has_damage && pack < marked->pack_count; pack++)
        if (marked->packs[pack].table && marked->packs[pack].changes_seen > 0)
            TRY(keep_hidden_copies(self, pack));
    return FLASHSTORE_OK;
}

flashstore_status base_marks_add(mark_phase *marked)
{
    base_marker self = {.marked = marked};
    flashstore_status status =
        pack_index_has_deltas(marked->index) ? mark_all(&self) : FLASHSTORE_OK;
    free(self.unfollowed.items);
    free(self.copies.items);
    marked->may_have_unknown_bases = false;
    for (size_t i = 0; marked->has_missing_pages && i < marked->pack_count; i++) {
        const pack_use *use = &marked->packs[i];
        marked->may_have_unknown_bases |=
            !use->table && !use->pack.is_removed && pack_has_forms(&use->pack.summary);
    }
    return status;
}

void base_marks_remove(mark_phase *marked)
{
    for (size_t i = 0; i < marked->pack_count; i++) {
        pack_use *use = &marked->packs[i];
        const uint64_t count = use->bases ? use->pack.summary.page_count : 0;
        for (uint64_t entry = 0;
             count > 0 && (entry = bitmap_next(use->bases, entry, count)) < count; entry++)
            pack_use_mark(use, (uint32_t)entry, false);
        free(use->bases);
        use->bases = NULL;
    }
}
