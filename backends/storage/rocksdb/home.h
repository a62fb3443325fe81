/* The folder that a database lives in: what flashstore does there beside RocksDB. */
#ifndef BACKENDS_STORAGE_ROCKSDB_HOME_H
#define BACKENDS_STORAGE_ROCKSDB_HOME_H

#include <limits.h>

#include "support/error.h"

enum {
    NO_LOCK = -1
};

typedef struct home_contents {
    bool has_database; /* RocksDB's file CURRENT */
    bool has_data;     /* files that RocksDB keeps data in, and deletes if it does not know them */
    char claimed_name[NAME_MAX + 1];  /* of any file that it would take for its own, or empty */
    char stranger_name[NAME_MAX + 1]; /* of one such that it cannot have written, or empty */
} home_contents;

/* A folder that does not exist is empty. */
MUST_CHECK flashstore_status home_survey(const char *path, home_contents *contents);

/* Makes the folder, durably. One that is there is refused if RocksDB would delete or overwrite
 * another program's file in it. */
MUST_CHECK flashstore_status home_create(const char *path);

/* Whether such a file has come since. */
bool home_has_stranger(const char *path);

/* Keeps other processes from writing, and with `to_write` from reading too. `*lock` is NO_LOCK or
 * a lock that this process holds, which a failure may lose. Closing it unlocks. A reader gets
 * NO_LOCK where there is no lock file. */
MUST_CHECK flashstore_status home_lock(const char *path, bool to_write, int *lock);

/* Whether `lock` is not the folder's lock any more: the folder was deleted or replaced or, for
 * NO_LOCK, a writer has come. */
bool home_is_gone(const char *path, int lock);

/* A way to the folder that still leads there once another has taken its path. RocksDB writes by
 * path, in the background and as it closes, and would spoil that other. */
typedef struct home_anchor {
    int folder;
    char path[PATH_MAX]; /* the plain one, if there is no such folder or no /proc */
} home_anchor;

void home_anchor_set(const char *path, home_anchor *anchor);
void home_anchor_release(const home_anchor *anchor);

/* RocksDB has to write in order to delete, so a file holds some space for when the disk is full.
 * The first makes it if that leaves room. */
void home_keep_reserve(const char *path);
void home_spend_reserve(const char *path);

/* FLASHSTORE_NO_SPACE if the disk or the quota leaves less than a part of the reserve. */
MUST_CHECK flashstore_status home_check_room(const char *path);

/* RocksDB has no name for our level of logging, so each opening gives up on the file that lists
 * its options, which nothing needs, and leaves it behind. */
void home_delete_unfinished_options(const char *path);

/* RocksDB 7.8 keeps a blob file that it has read open after deleting it, and so its space taken.
 * This cuts such files to nothing. */
void home_empty_deleted_files(const char *path);

#endif
