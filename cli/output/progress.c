#include "output/progress.h"

#include "interrupt.h"
#include "output/text.h"
#include "process/task.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.1
#define ERASE_REST_OF_LINE "\033[K"

enum {
    BAR_COLUMNS = 20,
    DEFAULT_TERMINAL_COLUMNS = 80
};

progress_bar progress_start(const char *label)
{
    const char *terminal = getenv("TERM");
    bool is_dumb = terminal && strcmp(terminal, "dumb") == 0;
    return (progress_bar){.label = label,
                          .enabled = isatty(STDERR_FILENO) && !is_dumb,
                          .started_seconds = seconds_now()};
}

double progress_seconds(const progress_bar *bar)
{
    return seconds_now() - bar->started_seconds;
}

static int terminal_columns(void)
{
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
        return DEFAULT_TERMINAL_COLUMNS;
    return size.ws_col;
}

static void draw(progress_bar *bar, uint64_t done_bytes, uint64_t total_bytes)
{
    double fraction = done_bytes < total_bytes ? (double)done_bytes / (double)total_bytes : 1;
    char cells[BAR_COLUMNS + 1] = {0};
    memset(cells, '#', (size_t)(fraction * BAR_COLUMNS));

    bar->drawn_seconds = progress_seconds(bar);
    uint64_t rate =
        bar->drawn_seconds > 0.001 ? (uint64_t)((double)done_bytes / bar->drawn_seconds) : 0;
    char line[256];
    snprintf(line, sizeof line, "%s [%-*s] %3d%%  %s of %s  %s/s", bar->label, BAR_COLUMNS, cells,
             (int)(fraction * 100), size_text(done_bytes).text, size_text(total_bytes).text,
             size_text(rate).text);
    /* A line that wrapped could not be drawn over. */
    fprintf(stderr, "\r%.*s" ERASE_REST_OF_LINE, terminal_columns() - 1, line);
    fflush(stderr);
    bar->on_screen = true;
}

bool progress_update(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    progress_bar *bar = context;
    if (bar->enabled && (!bar->on_screen || done_bytes == total_bytes ||
                         progress_seconds(bar) - bar->drawn_seconds >= REDRAW_SECONDS))
        draw(bar, done_bytes, total_bytes);
    return interrupt_check() == FLASHSTORE_OK;
}

void progress_clear(progress_bar *bar)
{
    if (!bar->on_screen)
        return;
    fputs("\r" ERASE_REST_OF_LINE, stderr);
    fflush(stderr);
    bar->on_screen = false;
}
