/* What the fragments of C and CUDA in the docs take for granted. */
#include <errno.h>
#include <string.h>

#include <flashstore/flashstore.h>

extern flashstore *store, *local, *remote;
extern flashstore_lineage *lineage;
extern flashstore_checkpoint *checkpoint;
extern flashstore_follower *follower;
extern uint64_t generation;
extern void *stream, *own_stream, *state, *kv;
extern size_t size, kv_size;
void serve(void), forward_and_backward(void), optimizer_step(void);

extern flashstore_part part, parts[];
extern uint32_t rank, rank_count;
void all_gather(flashstore_part mine, flashstore_part *all);
void broadcast(uint64_t *number);

extern flashstore_kv *cache;
extern flashstore_kv_options options;
extern flashstore_kv_batch prompt, new_blocks;
extern flashstore_kv_request *request;
extern flashstore_kv_pins *pins;
extern size_t hits;
extern uint32_t band;

extern flashstore_uvm *uvm;
flashstore_uvm_keys_fn give_bundles;

int bucket_delete(void *bucket, const char *name);

extern struct llama_model *model;
extern struct llama_context *context;
