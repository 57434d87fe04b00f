/* Calls, time and bytes, by thread, enclosing region and size. */
#include "profile.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "payload.h"
#include "process.h"

int active, paused;
Thread *threads;
const char *region_names[MARKS_MAX_REGIONS];

static __thread Thread *self __attribute__((tls_model("initial-exec")));
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t retirement;
static int phase = OUTSIDE_STEPS;

static void *or_fail(void *memory)
{
    if (!memory) process_fail("ran out of memory in the MPI profiler.");
    return memory;
}

void *allocate(size_t bytes) { return or_fail(calloc(1, bytes)); }

/* Threads */

static void choose_row(Thread *thread)
{
    int top = thread->depth;
    while (top && thread->stack[top - 1].what == STEP_EVENT) top--;
    int index = top ? thread->stack[top - 1].what - call_count + 1 : 0;
    if (!thread->rows[index]) thread->rows[index] = allocate(PHASES * call_count * sizeof(Bin *));
    thread->row = thread->rows[index];
}

/* A new thread takes over the tallies of one that has ended, which bounds their memory. */
static Thread *join(void)
{
    pthread_mutex_lock(&threads_lock);
    Thread *thread = threads;
    while (thread && !thread->retired) thread = thread->next;
    if (!thread) {
        thread = allocate(sizeof *thread);
        thread->number = threads ? threads->number + 1 : 0;
        thread->next = threads;
        __atomic_store_n(&threads, thread, __ATOMIC_RELEASE);
    }
    thread->retired = thread->inside = thread->depth = 0;
    pthread_mutex_unlock(&threads_lock);
    choose_row(thread);
    pthread_setspecific(retirement, thread);
    return self = thread;
}

static void retire(void *thread)
{
    self = NULL;
    pthread_mutex_lock(&threads_lock);
    ((Thread *)thread)->retired = 1;
    pthread_mutex_unlock(&threads_lock);
}

static void stay_out(void) { active = 0; }

void start_threads(void)
{
    pthread_key_create(&retirement, retire);
    pthread_atfork(NULL, NULL, stay_out);
    join(); /* so that the main thread is number 0 */
}

/* Calls */

/* The next definition rather than PMPI's, so that another tool can be preloaded after this one. */
void *find_next(const char *symbol)
{
    void *next = dlsym(RTLD_NEXT, symbol);
    if (!next) next = process_symbol(symbol);
    if (!next) process_fail("called %s, which its MPI library lacks.", symbol);
    return next;
}

Thread *enter(void **next, const char *symbol)
{
    if (!__atomic_load_n(next, __ATOMIC_RELAXED))
        __atomic_store_n(next, find_next(symbol), __ATOMIC_RELAXED);
    if (!active) return NULL;
    Thread *thread = self ? self : join();
    if (thread->inside) return NULL;
    thread->inside = 1;
    thread->begin = ticks();
    return thread;
}

int stop(Thread *thread)
{
    if (thread) thread->end = ticks();
    return thread != NULL;
}

void count_call(Thread *thread, int call, int64_t bytes)
{
    thread->inside = 0;
    if (paused) { thread->uncounted++; return; }
    Bin **bins = &thread->row[phase * call_count + call];
    if (!*bins) *bins = allocate(BINS * sizeof(Bin));
    Bin *bin = &(*bins)[bytes ? 64 - __builtin_clzll(bytes) : 0];
    bin->calls++;
    bin->ticks += thread->end - thread->begin;
    bin->bytes += bytes;
    if (tracing) add_event(thread, call, thread->begin, thread->end, bytes);
}

/* Regions and steps */

static void push(Thread *thread, int what)
{
    if (thread->depth == thread->room) {
        thread->room = 2 * thread->room + 16;
        thread->stack = or_fail(realloc(thread->stack, thread->room * sizeof(Frame)));
    }
    thread->stack[thread->depth++] = (Frame){what, tracing ? ticks() : 0};
}

static void trace_frames(Thread *thread, int first)
{
    int64_t now = ticks();
    for (int at = thread->depth; at-- > first;) {
        if (!paused) add_event(thread, thread->stack[at].what, thread->stack[at].begin, now, 0);
        thread->stack[at].begin = now;
    }
}

/* Generators can leave regions out of order. Those still open inside this one are cut in two,
   since a timeline's slices must nest. */
static void pop(Thread *thread, int what)
{
    int at = thread->depth - 1;
    while (at >= 0 && thread->stack[at].what != what) at--;
    if (at < 0) return;
    if (tracing) trace_frames(thread, at);
    for (thread->depth--; at < thread->depth; at++) thread->stack[at] = thread->stack[at + 1];
}

static void mark(int what, int entering)
{
    Thread *thread = self ? self : join();
    (entering ? push : pop)(thread, what);
    choose_row(thread);
}

EXPORT void mpiperf_on_region(int region, const char *name, int entering)
{
    if (!active) return;
    region_names[region] = name;
    mark(call_count + region, entering);
}

EXPORT void mpiperf_on_step(int loop, int is_first, int entering)
{
    phase = !entering ? OUTSIDE_STEPS : loop ? LATER_LOOPS : is_first ? FIRST_STEP : IN_STEPS;
    if (active && tracing) mark(STEP_EVENT, entering);
}

/* Ends the calling thread's open regions. Returns whether it has jumped out of an MPI call, as a
   C++ error handler may, after which none of its calls was counted. */
int end_thread(void)
{
    if (self && tracing) trace_frames(self, 0);
    return self && self->inside;
}
