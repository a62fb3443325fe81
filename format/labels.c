#include "format/labels.h"

#include <string.h>

static bool is_valid_name(const char *name)
{
    size_t length = 0;
    while (name[length] > ' ' && name[length] <= '~' && name[length] != '=')
        length++;
    return !name[length] && length > 0 && length <= FLASHSTORE_MAX_LABEL_NAME_BYTES;
}

/* By the table of well-formed sequences in RFC 3629. */
static bool is_utf8(const char *text)
{
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        uint8_t first = *next++;
        if (first >= 0x80 && (first < 0xc2 || first > 0xf4))
            return false;
        uint8_t low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
        uint8_t high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
        for (int left = (first >= 0xc2) + (first >= 0xe0) + (first >= 0xf0); left > 0; left--) {
            if (*next < low || *next > high)
                return false;
            next++;
            low = 0x80;
            high = 0xbf;
        }
    }
    return true;
}

static flashstore_status check(const flashstore_label *label)
{
    if (!label->name || !is_valid_name(label->name))
        return FAIL(FLASHSTORE_INVALID,
                    "a label's name has 1 to %d printable ASCII characters, with no space and no "
                    "'=', so it cannot be '%.80s'",
                    FLASHSTORE_MAX_LABEL_NAME_BYTES, label->name ? label->name : "");
    if (!label->value)
        return FLASHSTORE_OK;
    size_t length = strlen(label->value);
    if (length == 0 || length > FLASHSTORE_MAX_LABEL_VALUE_BYTES)
        return FAIL(FLASHSTORE_INVALID, "the value of label '%s' must have 1 to %d bytes, not %zu",
                    label->name, FLASHSTORE_MAX_LABEL_VALUE_BYTES, length);
    if (!is_utf8(label->value))
        return FAIL(FLASHSTORE_INVALID, "the value of label '%s' is not UTF-8", label->name);
    return FLASHSTORE_OK;
}

/* Returns the count if no label has that name. */
static size_t position_of(const label_set *set, const char *name)
{
    size_t position = 0;
    while (position < set->count && strcmp(set->items[position].name, name) != 0)
        position++;
    return position;
}

static void put_at(label_set *set, size_t position, const flashstore_label *label)
{
    memcpy(set->items[position].name, label->name, strlen(label->name) + 1);
    memcpy(set->items[position].value, label->value, strlen(label->value) + 1);
    set->count += position == set->count;
}

flashstore_status label_set_change(label_set *set, const flashstore_label *labels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        TRY(check(&labels[i]));
        size_t position = position_of(set, labels[i].name);
        if (labels[i].value && position == FLASHSTORE_MAX_LABELS)
            return FAIL(FLASHSTORE_INVALID,
                        "there is no room for label '%s': a snapshot has at most %d",
                        labels[i].name, FLASHSTORE_MAX_LABELS);
        if (labels[i].value)
            put_at(set, position, &labels[i]);
        else if (position < set->count)
            memmove(set->items + position, set->items + position + 1,
                    (--set->count - position) * sizeof *set->items);
    }
    return FLASHSTORE_OK;
}

flashstore_status label_set_merge(label_set *set, const label_set *other)
{
    set->is_pinned |= other->is_pinned;
    for (const struct owned_label *each = other->items; each < other->items + other->count;
         each++) {
        size_t position = position_of(set, each->name);
        if (position < set->count && strcmp(set->items[position].value, each->value) != 0)
            return FAIL(FLASHSTORE_INVALID, "its label '%s' is '%s', but another's is '%s'",
                        each->name, each->value, set->items[position].value);
        TRY(label_set_change(set, &(flashstore_label){each->name, each->value}, 1));
    }
    return FLASHSTORE_OK;
}

void label_set_take(label_set *set, const flashstore_snapshot_info *info)
{
    set->is_pinned = info->is_pinned;
    set->count = 0;
    for (size_t i = 0; i < info->label_count; i++)
        put_at(set, i, &info->labels[i]);
}

void label_set_lend(label_set *set, flashstore_snapshot_info *info)
{
    for (size_t i = 0; i < set->count; i++)
        set->lent[i] = (flashstore_label){set->items[i].name, set->items[i].value};
    info->labels = set->lent;
    info->label_count = set->count;
    info->is_pinned = set->is_pinned;
}

uint32_t label_set_flag(const label_set *set)
{
    return set->is_pinned || set->count > 0 ? HAS_LABELS : 0;
}

void label_set_encode(encoder *out, const label_set *set)
{
    if (!label_set_flag(set))
        return;
    encode_u8(out, set->is_pinned);
    encode_u8(out, (uint8_t)set->count);
    for (size_t i = 0; i < set->count; i++) {
        encode_name(out, set->items[i].name);
        encode_name(out, set->items[i].value);
    }
}

void label_set_decode(decoder *in, uint32_t stored_rank_count, label_set *set)
{
    set->is_pinned = false;
    set->count = 0;
    if (!(stored_rank_count & HAS_LABELS))
        return;
    uint8_t is_pinned = decode_u8(in), count = decode_u8(in);
    decode_require(in, is_pinned <= 1 && count <= FLASHSTORE_MAX_LABELS && is_pinned + count > 0);
    set->is_pinned = is_pinned;
    while (!in->failed && set->count < count) {
        struct owned_label *next = &set->items[set->count];
        decode_name(in, next->name, sizeof next->name);
        decode_name(in, next->value, sizeof next->value);
        set->count += decode_require(in, is_valid_name(next->name) && is_utf8(next->value) &&
                                             position_of(set, next->name) == set->count);
    }
}
