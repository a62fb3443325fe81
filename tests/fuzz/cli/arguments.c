/* A command line, an argument a line, with its sizes, durations and snapshots' names. No command is
 * run. */
#include "input/arguments.h"
#include "input/numbers.h"
#include "output/document.h"
#include "output/text.h"
#include "tests/fuzz/fuzz.h"

#include <getopt.h>

enum {
    MOST_ARGUMENTS = 16
};

/* A size can be typed as it is shown, and jansson agrees on what is UTF-8. */
static void parse_alone(const char *typed)
{
    uint64_t bytes, shown;
    if (parse_size(typed, &bytes) && bytes < UINT64_C(1) << 59) {
        require(parse_size(size_text(bytes).text, &shown));
        require((shown > bytes ? shown - bytes : bytes - shown) <= bytes / 16);
    }
    snapshot_name name;
    if (snapshot_name_parse(typed, &name) == FLASHSTORE_OK)
        require(*name.lineage && strncmp(typed, name.lineage, strlen(name.lineage)) == 0);
    json_t *object = json_object();
    document_set_text(object, "text", typed);
    require(json_is_string(json_object_get(object, "text")));
    json_decref(object);
}

bool fuzz_one(fuzz_bytes input)
{
    char *arguments[MOST_ARGUMENTS + 1] = {"flashstore"};
    int count = 1;
    for (char *rest = fuzz_string(input); rest && count < MOST_ARGUMENTS; count++) {
        char *line = strsep(&rest, "\n");
        parse_alone(arguments[count] = fuzz_string((fuzz_bytes){(uint8_t *)line, strlen(line)}));
    }
    /* Makes getopt_long() forget the last command line. */
    optind = 0;
    getopt_long(1, arguments, "-:", NULL, NULL);
    cli_invocation invocation = {0};
    if (arguments_parse(count, arguments, &invocation) != FLASHSTORE_OK)
        return false;
    require(invocation.wants_help || invocation.wants_version ||
            (invocation.operand_count >= invocation.command->min_operands &&
             invocation.operand_count <= invocation.command->max_operands));
    require(invocation.rank.count == 0 || invocation.rank.number < invocation.rank.count);
    return true;
}

void fuzz_make_seeds(void)
{
    fuzz_seed_text("init\nstore\n--page-size\n64 KiB\n--memory=1.5G\n--threads=4\n--json");
    fuzz_seed_text(
        "save\ns\nmod\xc3\xa8le\n--rank\n3/4\n--part=p\n--keep-within\n1h30m\n--\n-file");
    fuzz_seed_text("restore\ns\na@b@12\nfolder\n--force\n--authority=keys\n--known-as=t");
    fuzz_seed_text("copy\ns\nt\na@latest\n--follow\n--keep=2\n--to-authority=k\n--to-known-as=u");
    fuzz_seed_text("save\ns\nl\nfile\n--label\nstep=1\n--label=a=b=c\n--pin");
    fuzz_seed_text("gc\ns\n--grace\n7 days\n--now");
    fuzz_seed_text("help\nkey\nexport\n-h\n--version");
}
