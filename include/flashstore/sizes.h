/* How the headers supply each `struct_size` that a program leaves 0. Nothing here is for programs.
 *
 * A call that takes such a struct has an inline wrapper at the end of its header, and a macro gives
 * the call's name to the wrapper. The wrapper states the size that the program was compiled with:
 * in an output itself, and in a copy of an input, which may be constant. The copy ends with the
 * call, so the library keeps no pointer to a struct that it is given.
 *
 * The library itself is compiled with FLASHSTORE_NO_WRAPPERS, and states its own sizes. */
#ifndef FLASHSTORE_SIZES_H
#define FLASHSTORE_SIZES_H

#include <flashstore/status.h>

#ifndef FLASHSTORE_NO_WRAPPERS

/* Returns false, with nothing copied, if `given` is NULL or states another size than `size`. */
static inline bool flashstore_copy_with_size(void *copy, const void *given, size_t size)
{
    size_t stated;
    if (!given)
        return false;
    __builtin_memcpy(&stated, given, sizeof stated);
    if (stated != 0 && stated != size)
        return false;
    __builtin_memcpy(copy, given, size);
    __builtin_memcpy(copy, &size, sizeof size);
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FLASHSTORE_INPUT(type, name)                                                               \
    type name##_copy;                                                                              \
    if (flashstore_copy_with_size(&name##_copy, name, sizeof(type)))                               \
        name = &name##_copy;

/* For a struct that a field of the input `name` points to. */
#define FLASHSTORE_FIELD(type, name, field)                                                        \
    type name##_##field;                                                                           \
    if (name == &name##_copy &&                                                                    \
        flashstore_copy_with_size(&name##_##field, name->field, sizeof(type)))                     \
        name##_copy.field = &name##_##field;

#define FLASHSTORE_OUTPUT(name)                                                                    \
    if (name && name->struct_size == 0)                                                            \
        name->struct_size = sizeof *name;

/* A program may have declared `options`, say, before it includes a header. */
/* clang-format off */
#define FLASHSTORE_WRAP_AS(result, call, parameters, arguments, sizes)                             \
    _Pragma("GCC diagnostic push")                                                                 \
    _Pragma("GCC diagnostic ignored \"-Wshadow\"")                                                 \
    __attribute__((warn_unused_result)) static inline result call##_sized parameters               \
    {                                                                                              \
        sizes return call arguments;                                                               \
    }                                                                                              \
    _Pragma("GCC diagnostic pop")
/* clang-format on */

#define FLASHSTORE_WRAP(...) FLASHSTORE_WRAP_AS(flashstore_status, __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
#endif
