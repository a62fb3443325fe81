#include "export/description.h"

#include <stdlib.h>
#include <string.h>

/* jansson ends the program if it runs out of memory: see document_start(). */
typedef struct state_walk {
    json_t *path;    /* the keys down to the current value, as strings */
    json_t *tensors; /* each is [its name, the tensor] */
    json_t *model;   /* the name of the outermost "model" or "state_dict" that has tensors */
    size_t model_depth;
} state_walk;

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

/* What is not a plain value is an object with one key, its tag. */
static json_t *body_of(json_t *node)
{
    return json_object_iter_value(json_object_iter(node));
}

/* torch.compile, activation checkpointing and FSDP put these into a module's keys. */
static bool is_wrapper(const char *word)
{
    return strcmp(word, "_orig_mod") == 0 || strcmp(word, "_checkpoint_wrapped_module") == 0 ||
           strcmp(word, "_fsdp_wrapped_module") == 0;
}

/* Returns `name`, a dot and `more`, in which slashes become dots and wrappers are left out. It
 * takes the reference to `name`. */
static json_t *extend(json_t *name, const char *more)
{
    while (*more) {
        size_t length = strcspn(more, "./");
        json_t *word = json_stringn_nocheck(more, length);
        if (length > 0 && !is_wrapper(text_of(word))) {
            json_t *longer =
                json_pack("s++", text_of(name), *text_of(name) ? "." : "", text_of(word));
            json_decref(name);
            name = longer;
        }
        json_decref(word);
        more += length + (more[length] != '\0');
    }
    return name;
}

static void push_key(state_walk *walk, const json_t *key)
{
    char *dumped = json_is_string(key) || json_is_real(key)
                       ? NULL
                       : json_dumps(key, JSON_COMPACT | JSON_ENCODE_ANY);
    json_array_append_new(walk->path, json_is_real(key)
                                          ? json_sprintf("%.17g", json_real_value(key))
                                          : json_string(dumped ? dumped : text_of(key)));
    free(dumped);
}

/* Takes the reference to `tensor`. */
static void add_tensor(state_walk *walk, json_t *tensor)
{
    size_t depth = json_array_size(walk->path);
    json_t *name = json_string(depth ? "" : "state");
    for (size_t i = 0; i < depth; i++) {
        const char *key = text_of(json_array_get(walk->path, i));
        name = extend(name, key);
        if (i + 1 < depth && (!walk->model || i < walk->model_depth) &&
            (strcmp(key, "model") == 0 || strcmp(key, "state_dict") == 0)) {
            json_decref(walk->model);
            walk->model = json_incref(name);
            walk->model_depth = i;
        }
    }
    json_array_append_new(walk->tensors, json_pack("[oo]", name, tensor));
}

static json_t *whole_tensor(const json_t *fields)
{
    json_t *shape = json_object_get(fields, "shape");
    return json_pack("{sO?sO?s[[fO?nO?]]}", "dtype", json_object_get(fields, "dtype"), "shape",
                     shape, "shards", 0.0, json_object_get(fields, "region"), shape);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth. */
static void walk_state(state_walk *walk, json_t *node)
{
    const char *tag = json_object_iter_key(json_object_iter(node));
    if (!tag)
        return;
    json_t *body = body_of(node);
    if (strcmp(tag, "tensor") == 0 || strcmp(tag, "array") == 0)
        add_tensor(walk, whole_tensor(body));
    if (strcmp(tag, "quantized") == 0 || strcmp(tag, "subclass") == 0)
        add_tensor(walk, json_object());
    bool is_nested = strcmp(tag, "ordered_dict") == 0 || strcmp(tag, "deque") == 0;
    bool has_keys = strstr(tag, "dict") || strcmp(tag, "counter") == 0 || strstr(tag, "namespace");
    json_t *items = is_nested ? json_array_get(body, 0) : body;
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (has_keys)
            push_key(walk, json_array_get(item, 0));
        else
            json_array_append_new(walk->path, json_sprintf("%zu", i));
        walk_state(walk, has_keys ? json_array_get(item, 1) : item);
        json_array_remove(walk->path, json_array_size(walk->path) - 1);
    }
}

/* Turns an encoded dict into an object, with the items whose keys are strings. */
static json_t *object_of(json_t *dict)
{
    json_t *object = json_object(), *pairs = body_of(dict);
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        json_object_set(object, json_string_value(json_array_get(pair, 0)),
                        json_array_get(pair, 1));
    }
    return object;
}

/* `fields` are the shard's offsets, sizes and rank. Its region is KEY@OFFSET,OFFSET,... */
static json_t *shard_of(const char *key, const json_t *fields)
{
    json_t *offsets = body_of(json_array_get(fields, 0)), *region = json_sprintf("%s@", key);
    for (size_t i = 0; i < json_array_size(offsets); i++) {
        json_t *longer = json_sprintf("%s%s%.0f", text_of(region), i ? "," : "",
                                      json_real_value(json_array_get(offsets, i)));
        json_decref(region);
        region = longer;
    }
    return json_pack("[O?oO?O?]", json_array_get(fields, 2), region, offsets,
                     body_of(json_array_get(fields, 1)));
}

/* `fields` are the tensor's dtype, requires_grad, size and shards. */
static json_t *sharded_tensor(const char *key, const json_t *fields)
{
    json_t *shards = json_array(), *listed = body_of(json_array_get(fields, 3));
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_array_append_new(shards, shard_of(key, body_of(json_array_get(listed, i))));
    return json_pack("{sO?sO?so}", "dtype", body_of(json_array_get(fields, 0)), "shape",
                     body_of(json_array_get(fields, 2)), "shards", shards);
}

/* PyTorch's planner has flattened the state, and its data gives each key's path. */
static void walk_distributed(state_walk *walk, json_t *state)
{
    json_t *top = object_of(state), *items = object_of(json_object_get(top, "items"));
    json_t *paths = object_of(json_object_get(top, "planner_data"));
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *path = body_of(json_object_get(paths, key));
        const json_t *fields = body_of(json_object_iter_value(at));
        json_array_clear(walk->path);
        for (size_t i = 0; i < json_array_size(path); i++)
            push_key(walk, json_array_get(path, i));
        if (json_array_size(path) == 0)
            json_array_append_new(walk->path, json_string(key));
        if (fields)
            add_tensor(walk, sharded_tensor(key, fields));
    }
    json_decref(paths);
    json_decref(items);
    json_decref(top);
}

/* Returns what follows `key` and its dot in `name`, or NULL if the name lies elsewhere. */
static const char *name_within(const char *name, const char *key)
{
    size_t length = strlen(key);
    if (length == 0)
        return name;
    return strncmp(name, key, length) == 0 && name[length] == '.' ? name + length + 1 : NULL;
}

static size_t count_within(const json_t *tensors, const char *key)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++)
        count += !!name_within(text_of(json_array_get(json_array_get(tensors, i), 0)), key);
    return count;
}

static json_t *choose_key(const state_walk *walk, json_t *models, const char *typed)
{
    if (!typed && json_object_size(models) == 1)
        return json_string(json_object_iter_key(json_object_iter(models)));
    json_t *key = extend(json_string(""), typed ? typed : text_of(walk->model));
    /* DistributedDataParallel calls the module that it wraps so. */
    json_t *inner = extend(json_incref(key), "module");
    size_t count = count_within(walk->tensors, text_of(key));
    bool is_wrapped = count > 0 && count == count_within(walk->tensors, text_of(inner));
    json_decref(is_wrapped ? key : inner);
    return is_wrapped ? inner : key;
}

static flashstore_status take_tensors(const json_t *tensors, chosen_weights *weights)
{
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *pair = json_array_get(tensors, i);
        const char *name = name_within(text_of(json_array_get(pair, 0)), weights->key);
        if (name && (json_object_get(weights->tensors, name) || strcmp(name, "__metadata__") == 0))
            return FAIL(FLASHSTORE_INVALID,
                        "the name \"%s\" would stand for two things: choose a part with --select",
                        name);
        if (name)
            json_object_set(weights->tensors, name, json_array_get(pair, 1));
    }
    if (json_object_size(weights->tensors) == 0)
        return FAIL(FLASHSTORE_NOT_FOUND,
                    "it has no tensors under \"%s\": `flashstore list STORE LINEAGE@GENERATION` "
                    "shows what it has",
                    *weights->key ? weights->key : "/");
    return FLASHSTORE_OK;
}

/* `names` maps the names of PEFT's files to those of the model's state dict. */
static flashstore_status keep_adapter(json_t *names, chosen_weights *weights)
{
    json_t *all = weights->tensors;
    weights->tensors = json_object();
    weights->is_adapter = true;
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        json_object_set(weights->tensors, json_object_iter_key(at),
                        json_object_get(all, text_of(json_object_iter_value(at))));
    json_decref(all);
    if (json_object_size(weights->tensors) < json_object_size(names))
        return FAIL(FLASHSTORE_NOT_FOUND, "it lacks some of its adapter's tensors");
    return FLASHSTORE_OK;
}

static flashstore_status choose(const state_walk *walk, json_t *models, const char *typed,
                                chosen_weights *weights)
{
    json_t *key = json_string(typed ? typed : "");
    if (!key)
        return FAIL(FLASHSTORE_INVALID, "the key \"%s\" is not UTF-8", typed);
    json_decref(key);
    key = choose_key(walk, models, typed);
    weights->key = strdup(text_of(key));
    json_decref(key);
    if (!weights->key)
        return FAIL_NO_MEMORY();
    weights->tensors = json_object();
    TRY(take_tensors(walk->tensors, weights));
    const json_t *model = json_object_get(models, weights->key);
    weights->files = json_incref(json_object_get(model, "files"));
    json_t *adapter = json_object_get(model, "adapter");
    return adapter ? keep_adapter(adapter, weights) : FLASHSTORE_OK;
}

/* Python writes a file name's stray bytes as halves of surrogate pairs, which jansson refuses. */
static void replace_lone_surrogates(char *text)
{
    while ((text = strchr(text, '\\')) && text[1]) {
        bool is_half = strncmp(text, "\\ud", 3) == 0 && text[3] >= '8' && strnlen(text, 6) == 6;
        bool is_pair =
            is_half && text[3] < 'c' && strncmp(text + 6, "\\ud", 3) == 0 && text[9] >= 'c';
        if (is_half && !is_pair)
            memcpy(text + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
        text += is_pair ? 8 : 2;
    }
}

flashstore_status weights_choose(char *text, bool is_distributed, const char *key,
                                 chosen_weights *weights)
{
    replace_lone_surrogates(text);
    json_error_t error;
    /* A state's integers may have more than 64 bits. */
    json_t *document = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    if (!document)
        return FAIL(FLASHSTORE_INVALID, "its description cannot be read: %s", error.text);
    if (json_real_value(json_object_get(document, "version")) != 1) {
        json_decref(document);
        return FAIL(FLASHSTORE_UNSUPPORTED, "a newer flashstore has described it: upgrade");
    }
    state_walk walk = {.path = json_array(), .tensors = json_array()};
    (is_distributed ? walk_distributed : walk_state)(&walk, json_object_get(document, "state"));
    flashstore_status status = choose(&walk, json_object_get(document, "models"), key, weights);
    json_decref(walk.model);
    json_decref(walk.tensors);
    json_decref(walk.path);
    json_decref(document);
    return status;
}

void weights_free(chosen_weights *weights)
{
    json_decref(weights->tensors);
    json_decref(weights->files);
    free(weights->key);
    *weights = (chosen_weights){0};
}
