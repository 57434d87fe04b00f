/* The call tree. Each node's own time is kept in bins, which widen as the run goes on. */
#include <string.h>

#include "call_counters.h"
#include "sampler.h"

#define BINS 128
#define FIRST_BIN_NS 4000000
#define MAX_FUNCTIONS (1 << 15)
#define MAX_NODES (1 << 16)
#define MAX_LINES (1 << 14) /* of nodes that have time of their own */
#define NAME_BYTES 512

/* With a name, it is Python's, or a state's call. Without, `address` is where it lies in `file`. */
typedef struct { uint64_t key; const char *file, *name; uintptr_t address; int unloadings; } Function;
/* idle_line: the part of its time during which the GPU had no work. */
typedef struct { int parent, function, line, idle_line; } Node;
enum { MAIN_ROOT, OTHERS_ROOT, ROOTS };

static const char *const state_names[STATES] = {"<files>", "<sleep>", "<threads>", "<blocked>", "<kernel>", "<sampler>"};

/* Number 0 of each is never used, so that an empty slot can hold it. */
static Function functions[MAX_FUNCTIONS];
static Node nodes[MAX_NODES];
static float lines_ns[MAX_LINES][BINS], carried_ns[MAX_LINES];
static uint16_t function_slots[2 * MAX_FUNCTIONS], node_slots[2 * MAX_NODES];
static int function_count = 1, node_count = ROOTS, line_count = 1 + ROOTS;
static int64_t began_ns, bin_ns = FIRST_BIN_NS;
static PythonNames *python_names;

/* The MPI profiler's counts of calls, as they were at the end of each bin. */
extern volatile int64_t mpiperf_calls_made __attribute__((weak, visibility("default")));
extern volatile int64_t mpiperf_call_counters[CALL_COUNTERS] __attribute__((weak, visibility("default")));
static int64_t calls_by_bin[BINS], counters_by_bin[CALL_COUNTERS][BINS];

static void start_tree(void)
{
    began_ns = now_ns();
    for (int root = 0; root < ROOTS; root++) nodes[root] = (Node){-1, 0, 1 + root, 0};
}

/* A lasting copy. */
static const char *kept_text(const char *text)
{
    static char texts[1 << 21];
    static const char *slots[1 << 12];
    static size_t used;
    uint64_t digest = 0;
    size_t length = 0;
    while (text[length]) digest = 31 * digest + text[length++];
    const char **slot = &slots[mixed(digest) % (1 << 12)];
    if (*slot && !strcmp(*slot, text)) return *slot;
    if (used + length >= sizeof texts) return "";
    used += length + 1;
    return *slot = memcpy(texts + used - length - 1, text, length);
}

static Function described(const Frame *frame)
{
    static char file[NAME_BYTES], name[NAME_BYTES];
    if (frame->call) return (Function){frame->key, state_names[frame->state], frame->call, 0, -1};
    if (frame->code) {
        python_names(frame->code, file, name, NAME_BYTES);
        return (Function){frame->key, kept_text(file), kept_text(name), 0, -1};
    }
    Located located = locate(frame->key);
    return (Function){frame->key, kept_text(located.file), "", located.address, unloadings};
}

/* Returns 0 if there is no room. Another library may have the addresses of one that was unloaded. */
static int function_of(const Frame *frame)
{
    size_t at = mixed(frame->key) % (2 * MAX_FUNCTIONS);
    while (function_slots[at] && functions[function_slots[at]].key != frame->key)
        at = (at + 1) % (2 * MAX_FUNCTIONS);
    Function *known = function_slots[at] ? &functions[function_slots[at]] : NULL;
    if (known && (known->unloadings < 0 || known->unloadings == unloadings)) return function_slots[at];

    Function found = described(frame);
    if (known && known->address == found.address && !strcmp(known->file, found.file)) *known = found;
    else if (function_count == MAX_FUNCTIONS) return 0;
    else functions[function_slots[at] = function_count++] = found;
    return function_slots[at];
}

static int has_room(int eighths)
{
    return node_count < MAX_NODES / 8 * eighths && line_count < MAX_LINES / 8 * eighths;
}

/* Returns -1 if it is new, and the tree is over so many eighths full. */
static int child_of(int parent, const Frame *frame, int eighths)
{
    int function = function_of(frame);
    size_t at = mixed((uint64_t)parent << 32 | function) % (2 * MAX_NODES);
    for (; node_slots[at]; at = (at + 1) % (2 * MAX_NODES))
        if (nodes[node_slots[at]].parent == parent && nodes[node_slots[at]].function == function)
            return node_slots[at];
    if (!function || !has_room(eighths)) return -1;
    nodes[node_count] = (Node){parent, function, 0, 0};
    return node_slots[at] = node_count++;
}

static int root_of(const Thread *thread) { return thread->is_main ? MAIN_ROOT : OTHERS_ROOT; }

static int with_state(int node, const char *call, State state)
{
    int child = child_of(node, &(Frame){(uintptr_t)call << 8 | state, NULL, call, state}, 8);
    return child < 0 ? node : child;
}

/* The node of a stack, given outermost first. `*shared` of its frames were the last stack's too.
   A crowded tree takes only the innermost function of a new stack, which keeps self times right. */
static int node_of(Thread *thread, const Frame *frames, int count, int *shared)
{
    int node = root_of(thread), known = thread->unloadings == unloadings ? thread->depth : 0, at = 0;
    for (; at < count && at < known && thread->keys[at] == frames[at].key; at++) node = thread->nodes[at];
    *shared = at;
    thread->depth = at, thread->unloadings = unloadings;
    for (; at < count; thread->depth = ++at) {
        if ((node = child_of(node, &frames[at], 6)) < 0) {
            node = child_of(root_of(thread), &frames[count - 1], 8);
            return node < 0 ? root_of(thread) : node;
        }
        thread->keys[at] = frames[at].key, thread->nodes[at] = node;
    }
    return node;
}

static void widen_counts(int64_t *counts)
{
    for (int bin = 0; bin < BINS; bin++) counts[bin] = 2 * bin < BINS ? counts[2 * bin + 1] ?: counts[2 * bin] : 0;
}

static void widen_bins(void)
{
    for (int line = 0; line < line_count; line++)
        for (int bin = 0; bin < BINS; bin++)
            lines_ns[line][bin] = 2 * bin < BINS ? lines_ns[line][2 * bin] + lines_ns[line][2 * bin + 1] : 0;
    widen_counts(calls_by_bin);
    for (int counter = 0; counter < CALL_COUNTERS; counter++) widen_counts(counters_by_bin[counter]);
    bin_ns *= 2;
}

/* Kahan's sum: in a run of days, a bin is too large for a float to take one more sample exactly. */
static void add_to_bin(int line, int bin, int64_t ns)
{
    float before = lines_ns[line][bin], added = ns + carried_ns[line];
    lines_ns[line][bin] += added;
    carried_ns[line] = added - (lines_ns[line][bin] - before);
}

/* Gives a line the time that ends at `end_ns`, and returns the bin of that moment. */
static int add_to_line(int line, int64_t ns, int64_t end_ns)
{
    int64_t end = end_ns - began_ns;
    while (end >= BINS * bin_ns) widen_bins();
    int last = end / bin_ns;
    for (int bin = last; ns > 0; end = bin-- * bin_ns) {
        int64_t part = bin && end - bin * bin_ns < ns ? end - bin * bin_ns : ns;
        add_to_bin(line, bin, part);
        ns -= part;
    }
    return last;
}

static void charge(int node, int64_t ns, int64_t end_ns)
{
    while (!nodes[node].line && line_count == MAX_LINES) node = nodes[node].parent;
    if (!nodes[node].line) nodes[node].line = line_count++;
    int bin = add_to_line(nodes[node].line, ns, end_ns);
    if (!&mpiperf_calls_made || calls_by_bin[bin] == mpiperf_calls_made) return;
    calls_by_bin[bin] = mpiperf_calls_made;
    for (int counter = 0; counter < CALL_COUNTERS; counter++) counters_by_bin[counter][bin] = mpiperf_call_counters[counter];
}

static void put_line(Json *json, int node, int line)
{
    for (int bin = 0; line && bin < BINS; bin++)
        if (lines_ns[line][bin] > 0) put_number(json, node), put_number(json, bin), put_number(json, lines_ns[line][bin]);
}

static void put_tree(Json *json)
{
    PUT_FIELD(json, "began_ns", began_ns), PUT_FIELD(json, "bin_ns", bin_ns);
    put_key(json, "calls"), put_list(json, calls_by_bin, BINS);
    put(json, "\"counters\":[");
    for (int counter = 0; &mpiperf_calls_made && counter < CALL_COUNTERS; counter++)
        if (mpiperf_call_counters[counter]) put_list(json, counters_by_bin[counter], BINS);
    put_closing(json, "],\"functions\":[");
    for (const Function *at = functions; at < functions + function_count; at++) {
        put(json, "["), put_text(json, at->file), put_text(json, at->name);
        put_number(json, at->address), put_closing(json, "],");
    }
    put_closing(json, "],\"nodes\":[");
    for (int node = 0; node < node_count; node++)
        put_number(json, nodes[node].parent), put_number(json, nodes[node].function);
    put_closing(json, "],\"times\":[");
    for (int node = 0; node < node_count; node++) put_line(json, node, nodes[node].line);
    put_closing(json, "],\"gpu_idle\":[");
    for (int node = 0; node < node_count; node++) put_line(json, node, nodes[node].idle_line);
    put_closing(json, "],");
}
