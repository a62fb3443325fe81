/* Leads the program's calls to the driver through the gate. A program finds a driver's function in
 * three ways: the linker binds it, dlsym() finds it, or cuGetProcAddress() hands it out. Each gives
 * it a stub of ours, which jumps to pass() with the number of its entry. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "driver_exports.h"
#include "process/preload/call.h"
#include "process/preload/gate.h"
#include "process/preload/loans.h"

#define SPARE_STUBS 4096
#define STUB_BYTES 32

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define NAME_OF(name) #name,

typedef void *dlsym_function(void *library, const char *name);

typedef struct entry {
    driver_function *_Atomic function; /* is set last */
    const hook *hook;
} entry;

static const char *const exported_names[] = {DRIVER_EXPORTS(NAME_OF)};

enum {
    EXPORTED_STUBS = sizeof exported_names / sizeof *exported_names,
    ALL_STUBS = EXPORTED_STUBS + SPARE_STUBS
};

static entry entries[ALL_STUBS];
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;
static void *_Atomic library;

/* The stubs of the exported names come first. The number travels as a third float, which leaves
 * the registers and the stack of the other arguments as they are.
 *
 * dlsym() looks at who called it, so ours jumps to the one that it chooses. */
#define EXPORTED_STUB(name) ".globl " #name "\n.type " #name ", @function\n" #name ": stub\n"
/* clang-format off */
__asm__(".pushsection .text\n"
        ".set .Lnumber, 0\n"
        ".macro stub\n"
        "    endbr64\n"
        "    mov $.Lnumber, %r11d\n"
        "    cvtsi2sd %r11d, %xmm2\n"
        "    jmp pass\n"
        "    .balign " TEXT_OF(STUB_BYTES) "\n"
        "    .set .Lnumber, .Lnumber + 1\n"
        ".endm\n"
        ".balign " TEXT_OF(STUB_BYTES) "\n"
        "stubs:\n"
        DRIVER_EXPORTS(EXPORTED_STUB)
        ".rept " TEXT_OF(SPARE_STUBS) "\n"
        "    stub\n"
        ".endr\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "    endbr64\n"
        "    push %rdi\n"
        "    push %rsi\n"
        "    push %rsi\n"
        "    call choose_dlsym\n"
        "    pop %rsi\n"
        "    pop %rsi\n"
        "    pop %rdi\n"
        "    jmp *%rax\n"
        ".popsection\n");
/* clang-format on */

extern char stubs[] __attribute__((visibility("hidden")));

static bool is_stub(const void *address)
{
    return (uintptr_t)address - (uintptr_t)stubs < (size_t)ALL_STUBS * STUB_BYTES;
}

static dlsym_function *real_dlsym(void)
{
    static dlsym_function *_Atomic found;
    if (!found)
        found = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return found;
}

/* The driver, if the program has loaded it. Threads that race here store the same values. */
static void *find_driver(void)
{
    if (!library) {
        void *found = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_NOLOAD);
        if (found && driver_load(found, real_dlsym()))
            library = found;
        (void)dlerror();
    }
    return library;
}

static void *stub_for(const char *name, void *function);

static CUresult get_address(call *self)
{
    CUresult result = call_driver(self);
    void **function = (void **)self->words[1];
    if (result == CUDA_SUCCESS && *function)
        *function = stub_for((const char *)self->words[0], *function);
    return result;
}

static const hook *find_hook(const char *name)
{
    static const hook own[] = {{"cuGetProcAddress", get_address, false}, {NULL, NULL, false}};
    const hook *const tables[] = {own, plain_memory_hooks, virtual_memory_hooks, state_hooks};
    size_t length = strcspn(name, "_");
    for (size_t i = 0; i < sizeof tables / sizeof(void *); i++)
        for (const hook *each = tables[i]; each->name; each++)
            if (strlen(each->name) == length && memcmp(each->name, name, length) == 0)
                return each;
    return NULL;
}

static void fill(entry *self, const char *name, void *function)
{
    self->hook = find_hook(name);
    self->function = (driver_function *)function;
}

/* There are several times as many stubs as the driver has functions. */
static void *stub_for(const char *name, void *function)
{
    if (is_stub(function))
        return function;
    pthread_mutex_lock(&entries_lock);
    size_t number = EXPORTED_STUBS;
    while (number < ALL_STUBS && entries[number].function &&
           (void *)entries[number].function != function)
        number++;
    if (number < ALL_STUBS && !entries[number].function)
        fill(&entries[number], name, function);
    pthread_mutex_unlock(&entries_lock);
    return number < ALL_STUBS ? stubs + number * STUB_BYTES : function;
}

static void *dlsym_in_driver(void *handle, const char *name)
{
    void *exported = real_dlsym()(library, name), *found = real_dlsym()(handle, name);
    return found && found == exported ? stub_for(name, found) : found;
}

static void *dlsym_past_stubs(void *handle, const char *name)
{
    void *found = real_dlsym()(handle, name);
    return is_stub(found) ? real_dlsym()(RTLD_NEXT, name) : found;
}

/* A program that asks whether the driver has a function must not find our stub if it has not. */
__attribute__((used)) static dlsym_function *choose_dlsym(const void *handle, const char *name)
{
    if (handle == RTLD_NEXT || name[0] != 'c' || name[1] != 'u' || name[2] < 'A' || name[2] > 'Z')
        return real_dlsym();
    if (find_driver() && real_dlsym()(library, name))
        return dlsym_in_driver;
    return is_stub(real_dlsym()(RTLD_DEFAULT, name)) ? dlsym_past_stubs : real_dlsym();
}

__attribute__((used)) static CUresult pass(word a, word b, word c, word d, word e, word f, word g,
                                           word h, word i, word j, word k, word l, word m, word n,
                                           word o, word p, double x, double y, double number)
{
    entry *self = &entries[(size_t)number];
    if (!self->function) {
        const char *name = exported_names[(size_t)number];
        void *function = find_driver() ? real_dlsym()(library, name) : NULL;
        if (!function)
            return CUDA_ERROR_NOT_FOUND;
        fill(self, name, function);
    }
    call made = {self->function, {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, {x, y}};
    const hook *special = self->hook;
    for (;;) {
        uint64_t returned_bytes = loans_returned_bytes();
        gate_enter();
        CUresult result =
            special && special->function ? special->function(&made) : call_driver(&made);
        gate_leave();
        if (result != CUDA_ERROR_OUT_OF_MEMORY || !special || !special->allocates ||
            !loans_wait(returned_bytes))
            return result;
    }
}
