/* A process's counts as one line of JSON, which output.py reads.

   The ranks of a node append to one file, each by a single write, so that their lines cannot mix.
   A signal handler may be the caller, so nothing here takes a lock or calls malloc. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profile.h"

typedef struct { char *text; size_t used, room; } Line;

static void put_byte(Line *line, char byte)
{
    if (line->text != MAP_FAILED && line->used == line->room) {
        line->text = mremap(line->text, line->room, 2 * line->room, MREMAP_MAYMOVE);
        line->room *= 2;
    }
    if (line->text != MAP_FAILED) line->text[line->used++] = byte;
}

static void put(Line *line, const char *text)
{
    while (*text) put_byte(line, *text++);
}

/* Each value is followed by a comma, which its list or object takes back as it closes. */
static void put_closing(Line *line, const char *bracket)
{
    if (line->text != MAP_FAILED && line->text[line->used - 1] == ',') line->used--;
    put(line, bracket);
}

static void put_number(Line *line, int64_t number)
{
    char digits[24], *at = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    *--at = '\0', *--at = ',';
    do *--at = '0' + rest % 10; while (rest /= 10);
    if (number < 0) *--at = '-';
    put(line, at);
}

static void put_text(Line *line, const char *text)
{
    put(line, "\"");
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++) {
        char escaped[] = {'\\', 'u', '0', '0', '0' + *c / 16, "0123456789abcdef"[*c % 16], '\0'};
        if (*c < ' ' || *c == '"' || *c == '\\') put(line, escaped);
        else put_byte(line, *c);
    }
    put(line, "\",");
}

static void put_key(Line *line, const char *key) { put(line, "\""), put(line, key), put(line, "\":"); }

static void put_list(Line *line, const int64_t *numbers, size_t count)
{
    put(line, "[");
    for (size_t i = 0; i < count; i++) put_number(line, numbers[i]);
    put_closing(line, "],");
}

#define PUT_FIELD(line, key, number) (put_key(line, key), put_number(line, number))
#define PUT_LIST(line, ...) \
    put_list(line, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static void put_names(Line *line, const char *key, const char *const *names, int count)
{
    while (count && !names[count - 1]) count--;
    put_key(line, key), put(line, "[");
    for (int i = 0; i < count; i++) put_text(line, names[i]);
    put_closing(line, "],");
}

static void put_tallies(Line *line, const char *key, Kind kind)
{
    put_key(line, key), put(line, "[");
    for (Thread *thread = threads; thread; thread = thread->next)
        for (Tally *t = thread->tallies[kind]; t; t = t->next)
            if (t->calls)
                PUT_LIST(line, t->site->number, t->key, thread == main_thread, t->calls, t->ticks,
                         t->bytes, t->first, t->last, t->least, t->least_bytes);
    put_closing(line, "],");
}

static void put_sites(Line *line)
{
    put(line, "\"sites\":[");
    for (Thread *thread = threads; thread; thread = thread->next)
        for (Site *site = thread->sites; site; site = site->next) {
            put(line, "["), put_number(line, site->number), put_number(line, site->call);
            put_text(line, site->place.file), put_text(line, site->place.function);
            put_number(line, site->place.number), put_closing(line, "],");
        }
    put_closing(line, "],");
}

static void put_trace(Line *line, const Lifetime *life)
{
    Traced trace = traced();
    put_key(line, "events_file"), put_text(line, life->events_file);
    PUT_FIELD(line, "events", trace.events), PUT_FIELD(line, "dropped", trace.dropped);
    PUT_FIELD(line, "cut_off", trace.cut_off);
    put(line, "\"alignments\":[");
    for (const Alignment *at = life->alignments; at < life->alignments + 2; at++)
        PUT_LIST(line, at->ns, at->offset, at->error);
    put_closing(line, "],");
}

static void put_summary(Line *line, const Lifetime *life)
{
    char host[256] = "";
    Moment now = moment();
    int64_t uncounted = 0;
    for (Thread *thread = threads; thread; thread = thread->next) uncounted += thread->uncounted;
    gethostname(host, sizeof host - 1);

    put(line, "{\"format\":\"mpiperf-mpi-2\",\"host\":"), put_text(line, host);
    PUT_FIELD(line, "rank", life->rank), PUT_FIELD(line, "ranks", life->ranks);
    PUT_FIELD(line, "cut", life->cut), PUT_FIELD(line, "jumped_out", life->jumped_out);
    PUT_FIELD(line, "threads", threads->number + 1), PUT_FIELD(line, "uncounted", uncounted);
    put_key(line, "stepped"), PUT_LIST(line, stepped_from, stepped_ticks);
    PUT_FIELD(line, "other_loops", other_loops_ticks);
    PUT_FIELD(line, "off_core_ns", life->off_core_ns);
    put_key(line, "ticks"), PUT_LIST(line, life->loaded.ticks, now.ticks);
    put_key(line, "ns"), PUT_LIST(line, life->loaded.ns, now.ns);
    put_key(line, "running"), PUT_LIST(line, life->begin, life->end);
    if (tracing && !life->cut) put_trace(line, life);
    put_tallies(line, "cells", CALLS), put_tallies(line, "gaps", GAPS);
    put_tallies(line, "started", STARTED);
    /* After the tallies, so that they name nothing that another thread adds meanwhile. */
    put_sites(line);
    put_names(line, "calls", call_names, call_count);
    put_names(line, "regions", region_names, MARKS_MAX_REGIONS);
    put_closing(line, "}\n");
}

/* Returns 0, or -1 with errno set. */
int append_summary(const char *path, const Lifetime *life)
{
    Line line = {NULL, 0, 1 << 16};
    line.text = mmap(NULL, line.room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    put_summary(&line, life);
    if (line.text == MAP_FAILED) return -1;
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    ssize_t done = file < 0 ? -1 : write(file, line.text, line.used);
    if (done >= 0 && (size_t)done < line.used) errno = ENOSPC, done = -1;
    munmap(line.text, line.room);
    return file < 0 || close(file) || done < 0 ? -1 : 0;
}
