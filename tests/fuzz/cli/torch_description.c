/* The description of a PyTorch snapshot. Whatever it says, its shards stay inside their file. */
#include "export/description.h"
#include "export/layout.h"
#include "tests/fuzz/fuzz.h"

static bool lay_out(fuzz_bytes input, bool is_distributed)
{
    chosen_weights weights = {0};
    file_layout layout = {0};
    bool accepted =
        weights_choose(fuzz_string(input), is_distributed, NULL, &weights) == FLASHSTORE_OK &&
        layout_make(weights.tensors, &layout) == FLASHSTORE_OK;
    uint64_t bytes = layout.header_bytes;
    for (size_t i = 0; accepted && i < layout.shard_count; i++) {
        const placed_shard *shard = &layout.shards[i];
        size_t length = SIZE_MAX;
        require(layout_place(shard, 0, &length) >= layout.header_bytes && length <= shard->size);
        require(layout_place(shard, shard->size - 1, &length) < layout.file_bytes && length == 1);
        bytes += shard->size;
    }
    require(!accepted || bytes == layout.file_bytes);
    layout_free(&layout);
    weights_free(&weights);
    return accepted;
}

bool fuzz_one(fuzz_bytes input)
{
    return lay_out(input, false) || lay_out(input, true);
}

static void seed_with_quotes(const char *text)
{
    char *json = strdup(text);
    require(json);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    fuzz_seed_text(json);
    free(json);
}

void fuzz_make_seeds(void)
{
    seed_with_quotes(
        "{'version':1,'models':{'model':{'files':{'config.json':'\\udcff'},'adapter':{'a':'w.0'}}},"
        "'state':{'dict':[[3,null],['model',{'ordered_dict':[[['_orig_mod.w',{'list':[{'tensor':"
        "{'region':'r','dtype':'float32','shape':[2,3]}}]}]],null]}]]}}");
    seed_with_quotes(
        "{'version':1,'state':{'dict':[['planner_data',{'dict':[['model.w',{'tuple':['model','w']}]"
        "]"
        "}],['items',{'dict':[['step',0],['model.w',{'tuple':[{'dtype':'int8'},false,{'size':[2,4]}"
        ","
        "{'list':[{'tuple':[{'size':[0,0]},{'size':[2,1]},0]},{'tuple':[{'size':[0,1]},"
        "{'size':[2,3]},1]}]}]}]]}]]}}");
}
