#include "process/helper/undo.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <linux/rseq.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "process/helper/remote_call.h"
#include "process/helper/requests.h"

#define PARASITE_FILE "/memfd:CRIUMFD"

enum {
    MAX_WORDS = 8,
    VECTOR_BYTES = 16384,
    DEBUG_CONTROL = 7
};

typedef struct kept_word {
    uint64_t address;
    long value;
} kept_word;

struct undo_record {
    pid_t thread;
    struct user_regs_struct registers;
    uint64_t signal_mask;
    kept_word words[MAX_WORDS];
    size_t word_count;
    /* Only a process's first thread has these. */
    char *maps;
    struct dirent **descriptors;
    int descriptor_count;
    struct iovec vectors; /* the floating-point and vector registers */
    uint8_t vector_bytes[];
};

static char *read_maps(pid_t process)
{
    char path[32], *text = NULL;
    snprintf(path, sizeof path, "/proc/%d/maps", process);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return NULL;
    bool is_read = getdelim(&text, &(size_t){0}, '\0', maps) > 0;
    fclose(maps);
    if (!is_read)
        free(text);
    return is_read ? text : NULL;
}

/* /proc has them in order of their numbers. */
static int list_descriptors(pid_t process, struct dirent ***entries)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    return scandir(path, entries, NULL, NULL);
}

static void free_descriptors(struct dirent **entries, int count)
{
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
}

bool undo_keep_word(undo_record *self, uint64_t address)
{
    for (size_t i = 0; i < self->word_count; i++)
        if (self->words[i].address == address)
            return true;
    errno = 0;
    long value = ptrace(PTRACE_PEEKDATA, self->thread, address, NULL);
    if (errno || self->word_count == MAX_WORDS)
        return false;
    self->words[self->word_count++] = (kept_word){address, value};
    return true;
}

/* The kernel forgets that a thread is in a restartable sequence once it runs other code. */
static bool keep_sequence(undo_record *self)
{
    uint64_t configuration[3] = {0};
    ptrace(REQUEST_GET_RSEQ, self->thread, sizeof configuration, configuration);
    return !configuration[0] ||
           undo_keep_word(self, configuration[0] + offsetof(struct rseq, rseq_cs));
}

static bool keep_process(undo_record *self)
{
    self->maps = read_maps(self->thread);
    self->descriptor_count = list_descriptors(self->thread, &self->descriptors);
    return self->maps && self->descriptor_count >= 0;
}

undo_record *undo_begin(pid_t thread)
{
    undo_record *self = malloc(sizeof *self + VECTOR_BYTES);
    if (!self)
        return NULL;
    *self = (undo_record){.thread = thread, .vectors = {self->vector_bytes, VECTOR_BYTES}};
    bool is_first = tgkill(thread, thread, 0) == 0;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &self->registers) == 0 &&
        ptrace(PTRACE_GETREGSET, thread, (long)NT_X86_XSTATE, &self->vectors) == 0 &&
        ptrace(PTRACE_GETSIGMASK, thread, sizeof self->signal_mask, &self->signal_mask) == 0 &&
        keep_sequence(self) && (!is_first || keep_process(self)))
        return self;
    undo_free(self);
    return NULL;
}

static bool close_new_descriptors(const undo_record *self)
{
    struct dirent **now = NULL;
    int count = list_descriptors(self->thread, &now), old = 0;
    bool is_done = count >= 0;
    for (int i = 0; i < count && is_done; i++) {
        if (old < self->descriptor_count &&
            strcmp(now[i]->d_name, self->descriptors[old]->d_name) == 0)
            old++;
        else
            is_done = remote_call(self->thread, SYS_close, strtoul(now[i]->d_name, NULL, 10), 0, 0);
    }
    free_descriptors(now, count);
    return is_done;
}

typedef struct map_line {
    uint64_t start;
    uint64_t size;
    const char *rights;
    bool is_parasite;
} map_line;

static bool next_mapping(const char **text, map_line *line)
{
    const char *end = strchr(*text, '\n');
    if (!end)
        return false;
    char *rest;
    line->start = strtoull(*text, &rest, 16);
    line->size = strtoull(rest + 1, &rest, 16) - line->start;
    line->rights = rest + 1;
    line->is_parasite = memmem(rest, (size_t)(end - rest), PARASITE_FILE, strlen(PARASITE_FILE));
    *text = end + 1;
    return true;
}

static bool unmap_parasite(const undo_record *self)
{
    char *maps = read_maps(self->thread);
    bool is_done = maps;
    map_line line;
    for (const char *text = maps; is_done && next_mapping(&text, &line);)
        if (line.is_parasite)
            is_done = remote_call(self->thread, SYS_munmap, line.start, line.size, 0);
    free(maps);
    return is_done;
}

/* The kernel's own mappings refuse this, as they refused CRIU. */
static void protect_again(const undo_record *self)
{
    map_line line;
    for (const char *text = self->maps; next_mapping(&text, &line);)
        if (line.rights[0] != 'r')
            remote_call(self->thread, SYS_mprotect, line.start, line.size,
                        (line.rights[1] == 'w' ? PROT_WRITE : 0) |
                            (line.rights[2] == 'x' ? PROT_EXEC : 0));
}

bool undo_apply(const undo_record *self)
{
    pid_t thread = self->thread;
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, u_debugreg[DEBUG_CONTROL]), NULL);
    /* This call takes a trap that the thread may have pending. */
    if (!remote_call(thread, SYS_getpid, 0, 0, 0))
        return false;
    if (self->maps) {
        if (!close_new_descriptors(self) || !unmap_parasite(self))
            return false;
        protect_again(self);
    }
    for (size_t i = 0; i < self->word_count; i++)
        if (ptrace(PTRACE_POKEDATA, thread, self->words[i].address, self->words[i].value) != 0)
            return false;
    return ptrace(PTRACE_SETREGS, thread, NULL, &self->registers) == 0 &&
           ptrace(PTRACE_SETREGSET, thread, (long)NT_X86_XSTATE, &self->vectors) == 0 &&
           ptrace(PTRACE_SETSIGMASK, thread, sizeof self->signal_mask, &self->signal_mask) == 0;
}

void undo_free(undo_record *self)
{
    if (!self)
        return;
    free(self->maps);
    free_descriptors(self->descriptors, self->descriptor_count);
    free(self);
}
