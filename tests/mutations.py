#!/usr/bin/env python3
"""Shows that the tests can fail: takes out one safeguard at a time, and sees a test catch that.

Usage: tests/mutations.py [BUILD [WORD...]]

BUILD is a Ninja build with the tests, by default build/. With words, only the mutations whose names
have one of them are tried. No source is changed: each mutant is one file, compiled aside and linked
into a test in place of the library's own. A GPU kernel's mutant runs on the simulated driver,
which needs a build with CUDA.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SIMULATOR = "tests/simulated_driver/libcuda.so.1"
SIMULATED_KERNELS = ROOT / "tests/gpu/cuda/simulator/kernels.c"


@dataclass(frozen=True)
class Mutation:
    name: str
    file: str
    safeguard: str
    replacement: str
    test: str  # a program, and for a sweep the pattern of its tests

    def mutated_source(self):
        """The file's text without the safeguard, which must occur exactly once."""
        text = (ROOT / self.file).read_text()
        if text.count(self.safeguard) != 1:
            sys.exit(f"{self.file} has changed: bring '{self.name}' up to date")
        return text.replace(self.safeguard, self.replacement)


MUTATIONS = [
    Mutation(
        "tag of a page",
        "gpu/page_cipher.c",
        "holds ? PAGE_GOOD : PAGE_BAD_TAG",
        "PAGE_GOOD",
        "sweep_tampering any_flipped*",
    ),
    Mutation(
        "tag of a page, on the GPU",
        "gpu/cuda/kernels/move.cu",
        "words_differ(arguments->tags[page].words, expected->tag, 4)",
        "false",
        "cuda_simulated",
    ),
    Mutation(
        "tag of a KV page, on the GPU",
        "gpu/cuda/kernels/blocks.cu",
        "words_differ(arguments->cipher.tags[segment.item].words, page->tag, 4)",
        "false",
        "kv_simulated",
    ),
    Mutation(
        "fingerprint of a page",
        "gpu/cuda/kernels/hash.cu",
        "is_filled && !fingerprints_differ(entry->print, own.print)",
        "is_filled",
        "cuda_simulated",
    ),
    Mutation(
        "one reading for a fingerprint and its id",
        "gpu/cuda/kernels/hash.cu",
        "print_key, &own.print);",
        "print_key, &own.print); "
        "own.tree = blake3_span(key, span.page, span.length, span.number, NULL, NULL);",
        "cuda_simulated",
    ),
    Mutation(
        "tag of a table",
        "format/primitives.c",
        'return FAIL(FLASHSTORE_DAMAGED, "its tag does not hold");',
        "return FLASHSTORE_OK;",
        "sweep_tampering any_flipped*",
    ),
    Mutation(
        "tag of a page that is moved unopened",
        "format/tag_checker.c",
        "CRYPTO_memcmp(tag, entry->tag, TAG_BYTES) == 0",
        "true",
        "copy",
    ),
    Mutation(
        "tag of an index object's block",
        "format/index_object.c",
        "TRY(crypt_numbered(&header->key, block, CIPHER_OPEN,",
        "IGNORE(crypt_numbered(&header->key, block, CIPHER_OPEN,",
        "index",
    ),
    Mutation(
        "tag of an index object's block, after the first of a read",
        "format/index_object.c",
        "expected.tag));",
        "expected.tag) && block == first ? FLASHSTORE_DAMAGED : FLASHSTORE_OK);",
        "format_tail",
    ),
    Mutation(
        "root: the hash in a reference",
        "format/tail.c",
        "memcmp(hash, reference->tail_hash, sizeof hash) != 0",
        "false",
        "sweep_tampering no_object_passes*",
    ),
    Mutation(
        "root: the authority's, not the storage's newest",
        "libflashstore/store/root.c",
        "    for (int rereads = 0;",
        "    flashstore_status store_find_newest_root(flashstore *, store_root *);\n"
        "    if (root.sequence > 0 && !head_is_there(store, &root)) {\n"
        "        root.sequence = store->state->least_sequence = 0;\n"
        "        TRY(store_find_newest_root(store, &root));\n"
        "    }\n"
        "    for (int rereads = 0;",
        "sweep_tampering a_replay*",
    ),
    Mutation(
        "root: still there for an open handle",
        "libflashstore/store/root.c",
        "(known || failure.status == FLASHSTORE_DAMAGED)",
        "failure.status == FLASHSTORE_DAMAGED",
        "sweep_tampering a_replay*",
    ),
    Mutation(
        "fence of gc, at a commit",
        "libflashstore/store/commit.c",
        "sequence >= list->state.fence",
        "true",
        "gc",
    ),
    Mutation(
        "fence of gc, at a delete",
        "libflashstore/upkeep/sweep.c",
        "(kind == OBJECT_CATALOG ? rule->sequence : rule->fence)",
        "rule->sequence",
        "gc",
    ),
    Mutation(
        "pages of a delta, after a collection",
        "libflashstore/store/snapshot_commit.c",
        "missing->own = self->change.packs;",
        "missing->count = 0;",
        "gc",
    ),
    Mutation(
        "mark phase of gc, at a commit",
        "libflashstore/upkeep/collector.c",
        "list->state.sequence != self->marked->root.sequence + 1",
        "false",
        "gc",
    ),
    Mutation(
        "fsync of an object",
        "backends/storage/uring/put.c",
        'return check(work, "sync", file_sync(file));\n}\n\nstatic flashstore_status close_after',
        "return FLASHSTORE_OK;\n}\n\nstatic flashstore_status close_after",
        "sweep_power_cuts save",
    ),
    Mutation(
        "fsync of an object's link",
        "backends/storage/uring/put.c",
        'need not cover it. */\n    return check(work, "sync", file_sync(file));',
        "*/\n    return FLASHSTORE_OK;",
        "sweep_power_cuts save",
    ),
    Mutation(
        "fsync of an object's folder",
        "backends/storage/uring/put.c",
        "folder_sync(work->folder)",
        "0",
        "sweep_power_cuts save",
    ),
    Mutation(
        "fsync of the folders above a store",
        "backends/storage/uring/directory.c",
        "folder_sync_ancestors(folder)",
        "0",
        "sweep_power_cuts create",
    ),
    Mutation(
        "fsync of a record",
        "backends/authority/local/private_file.c",
        "return error ? error : file_sync(file);",
        "return error;",
        "sweep_power_cuts rotate",
    ),
    Mutation(
        "fsync of a record's versions",
        "backends/authority/local/local_authority.c",
        "(error = folder_sync_path(folder->versions))",
        "0",
        "sweep_power_cuts rotate",
    ),
    Mutation(
        "fsync of a record's head",
        "backends/authority/local/local_authority.c",
        "folder_sync_path(self->old.has_head ? folder->head : folder->versions)",
        "0",
        "sweep_power_cuts rotate",
    ),
    Mutation(
        "fsync of a record's head, before a read",
        "backends/authority/local/local_authority.c",
        "found->has_head ? sync_head(folder) : folder_sync_path(folder->directory)",
        "0",
        "sweep_power_cuts forget",
    ),
    Mutation(
        "fsync of the folders above a record",
        "backends/authority/local/record_folder.c",
        "folder_sync_ancestors(versions)",
        "0",
        "authority_local_faults",
    ),
    Mutation(
        "fsync of a wrapped record",
        "backends/storage/uring/versions.c",
        "error = file_sync(file);",
        "error = 0;",
        "sweep_power_cuts forget",
    ),
    Mutation(
        "fsync of a wrapped record's folder",
        "backends/storage/uring/versions.c",
        "folder_sync(self->folder)",
        "0",
        "sweep_power_cuts forget",
    ),
    Mutation(
        "fsync of a wrapped record's folder, before a read",
        "backends/storage/uring/versions.c",
        "status = make_durable(&self);",
        "status = FLASHSTORE_OK;",
        "sweep_power_cuts forget",
    ),
    Mutation(
        "rename that decides a swap",
        "backends/authority/local/local_authority.c",
        "TRY(resolve_failed_rename(self, errno));",
        "(void)0;",
        "authority_local_faults",
    ),
    Mutation(
        "count that keeps a late swap from tidying",
        "backends/authority/local/record_folder.c",
        " && version_count(found) <= version_count(version)",
        "",
        "authority_local_faults",
    ),
    Mutation(
        "creator's listing after its reserve",
        "libflashstore/store/claim.c",
        "        TRY(status);\n    return list_location(self);",
        "        TRY(status);\n    return FLASHSTORE_OK;",
        "claim",
    ),
    Mutation(
        "refusal to start a store of snapshots empty",
        "libflashstore/pipeline/objects.c",
        "list->count.entries == 0 && list->count.packs == 0",
        "true",
        "claim",
    ),
    Mutation(
        "comparison of the root with the listed catalogs",
        "libflashstore/store/authority_check.c",
        "store->state->root.sequence < store->state->committed_sequence",
        "false",
        "newest",
    ),
    Mutation(
        "marking of bases",
        "libflashstore/upkeep/base_marks.c",
        "TRY(keep_page(self, &form->base, form->depth - 1U));",
        "",
        "bases",
    ),
    Mutation(
        "sparing of bases that an unread table may name",
        "libflashstore/upkeep/collector.c",
        "self->marked->may_have_unknown_bases",
        "false",
        "bases",
    ),
    Mutation(
        "check of a commit's bases",
        "libflashstore/packs/index_search.c",
        "!index->has_forms && !(query->own && query->own->has_deltas)",
        "true",
        "bases",
    ),
    Mutation(
        "check of the bases of a page that is reused",
        "libflashstore/store/page_lookup.c",
        "stored_page_form(found)->depth == 0 && ",
        "",
        "bases",
    ),
    Mutation(
        "limit on the depth of bases",
        "libflashstore/packs/chains.c",
        "form->depth > most_depth || ",
        "",
        "bases",
    ),
    Mutation(
        "tag of cached bases",
        "libflashstore/pipeline/base_cache.c",
        "results->pages[i].status == PAGE_GOOD",
        "true",
        "encoding",
    ),
]


def run(command, build):
    return subprocess.run(command, cwd=build, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_mutant(mutation, folder):
    """At the original's path under the folder, where an #include finds it first."""
    mutant = folder / mutation.file
    mutant.parent.mkdir(parents=True)
    mutant.write_text(mutation.mutated_source())
    return mutant


def relink(target, original, source, build, folder):
    """A copy of the target in the folder, with `source` in place of `original`."""
    commands = json.loads((build / "compile_commands.json").read_text())
    entry = next(each for each in commands if Path(each["file"]).resolve() == original)
    compiler, *flags = shlex.split(entry["command"])
    flags, old_object = flags[: flags.index("-o")], flags[flags.index("-o") + 1]
    run([compiler, f"-I{folder}", *flags, "-w", "-c", source, "-o", folder / "mutant.o"], build)

    linker = shlex.split(run(["ninja", "-t", "commands", "-s", target], build))
    linker = [word for word in linker if word not in (":", "&&", old_object)]
    output = linker.index("-o")
    linker[output : output + 2] = [folder / "mutant.o", "-o", folder / "mutant"]
    run(linker, build)
    return folder / "mutant"


def catcher(mutation, build):
    """The test that fails without the safeguard, or None."""
    program, *pattern = mutation.test.split()
    test = f"tests/bin/test_{program}"
    run(["ninja", test], build)
    with tempfile.TemporaryDirectory() as name:
        folder, environment = Path(name), dict(os.environ)
        mutant = write_mutant(mutation, folder)
        if mutant.suffix == ".cu":
            driver = relink(SIMULATOR, SIMULATED_KERNELS, SIMULATED_KERNELS, build, folder)
            command, environment["LD_PRELOAD"] = [build / test], str(driver)
        else:
            command = [relink(test, ROOT / mutation.file, mutant, build, folder), *pattern]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    failure = re.search(
        r"^(.*: failed in the trial: .*)|^\[  FAILED  \] (\w+)$",
        result.stdout + result.stderr,
        re.MULTILINE,
    )
    return failure and f"{program}: {failure[1] or failure[2]}"


def main():
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        return 0
    build = Path(sys.argv[1] if sys.argv[1:] else ROOT / "build").resolve()
    words = sys.argv[2:] or [""]
    chosen = [each for each in MUTATIONS if any(word in each.name for word in words)]
    caught = 0
    for mutation in chosen:
        test = catcher(mutation, build)
        caught += bool(test)
        print(f"Without the {mutation.name}\n    {test or 'NOT CAUGHT'}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    return 0 if chosen and caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
