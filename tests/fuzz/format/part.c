/* The body of a rank's part. */
#include "format/part.h"
#include "tests/fuzz/format/samples.h"

bool fuzz_one(fuzz_bytes input)
{
    decoder in = decoder_of(input);
    group_part part = {0};
    bool accepted = part_decode(&in, &part) == FLASHSTORE_OK;
    if (accepted) {
        encoder out = {0};
        part_encode(&out, &part);
        require_encoded(&out, input);
    }
    free(part.stored.packs);
    return accepted;
}

void fuzz_make_seeds(void)
{
    encoder out = {0};
    part_encode(&out, &(group_part){"model", .rank_count = 2,
                                    .stored = {.rank.manifest = sample_reference(1),
                                               .packs = &(pack_summary){sample_reference(2), 1, 2},
                                               .pack_count = 1}});
    seed_encoded(&out);
    out = (encoder){0};
    part_encode(
        &out,
        &(group_part){
            "model", .rank_count = 1, .stored.rank.manifest = sample_reference(1),
            .labels = {true, 2, .items = {{"step", "100"}, {"note", "\u00e9\u20ac\U0001f600"}}}});
    seed_encoded(&out);
}
