/* The demo's steps, in their order. Each keeps the store and its authority in the current folder,
 * tells what it does, and stops the demo if the library does not behave as promised. */
#ifndef DEMO_DEMO_H
#define DEMO_DEMO_H

#include "model.h"
#include "stop.h"

void save_twice(model *weights);
void restore_and_compare(model *weights);
void refuse_bad_storage(model *weights);
void checkpoint_live(model *weights);
void offload_kv(model *weights);
void reload_kv(model *weights);

#endif
