/* The sampler's start, and the line of JSON that it leaves, which sampler/output.py reads. */
#include <pthread.h>
#include <stdlib.h>

#include "sampler.h"

#define SAVING_PATIENCE_NS 200000000

static int own_pid;
static void (*next_exit)(int);
static char output_path[PATH_MAX], rank_text[32];

extern void __tsan_init(void) __attribute__((weak, visibility("default")));
extern void __msan_init(void) __attribute__((weak, visibility("default")));

extern int __cxa_atexit(void (*)(void *), void *, void *);
static void unload(void *nothing);

static void stay_out(void)
{
    active = 0;
    drop_guard();
}

static _Unwind_Reason_Code at_once(UNUSED struct _Unwind_Context *context, UNUSED void *data)
{
    return _URC_END_OF_STACK;
}

__attribute__((constructor)) static void load(void)
{
    const char *asked = getenv("MPIPERF_SAMPLER"), *folder = getenv("MPIPERF_SAMPLES_TO");
    char host[256] = "";
    int by_event;
    next_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime"), next_exit = dlsym(RTLD_NEXT, "_exit");
    if (!asked || !folder || sscanf(asked, "%31s %d", rank_text, &by_event) != 2) return;
    /* These sanitisers keep track of every thread and signal themselves. */
    if (__tsan_init || __msan_init) return;
    gethostname(host, sizeof host - 1);
    snprintf(output_path, sizeof output_path, "%s/samples-%s.jsonl", folder, host);
    snprintf(own_folder, sizeof own_folder, "%s/", folder);
    is_timer_harmless = !by_event && timers_are_harmless(), own_pid = getpid();

    start_wrappers();
    start_tree();
    load_python(getenv("MPIPERF_LINES"));
    next_pthread_create = dlsym(RTLD_NEXT, "pthread_create"), next_dlclose = dlsym(RTLD_NEXT, "dlclose");
    find_signal_calls();
    dlerror();
    _Unwind_Backtrace(at_once, NULL); /* it sets itself up on first use */

    claim_signal();

    Thread *thread = new_thread();
    if (!thread || pthread_key_create(&ending, end_thread)) return;
    pthread_atfork(NULL, NULL, stay_out);
    /* It then runs after all destructors, one of which writes the last of Fortran's files. */
    __cxa_atexit(unload, NULL, NULL);
    thread->is_main = 1;
    begin_thread(thread);
    active = 1;
    errno = 0;
}

static void put_summary(Json *json)
{
    put(json, "{\"rank\":"), put_text(json, rank_text);
    PUT_FIELD(json, "pid", own_pid), PUT_FIELD(json, "ended_ns", now_ns());
    PUT_FIELD(json, "has_source", source != BY_NEITHER), PUT_FIELD(json, "event_samples", event_samples);
    PUT_FIELD(json, "event_error", event_error), PUT_FIELD(json, "is_signal_taken", is_signal_taken);
    PUT_FIELD(json, "samples", samples_taken), PUT_FIELD(json, "paced_samples", paced_samples);
    PUT_FIELD(json, "workers_ns", workers_ns), PUT_FIELD(json, "workers_span_ns", workers_span_ns);
    put_tree(json);
    put_pieces(json);
    put_files(json);
    put(json, "\"objects\":[");
    size_t used = json->used;
    if (!survives(put_objects, json)) json->used = used;
    put_closing(json, "]}\n");
}

/* A child of vfork shares our memory, and has nothing of its own to save. */
static void save(void)
{
    sigset_t blocked, earlier;
    int error = errno;
    if (!active || getpid() != own_pid) return;
    all_but_faults(&blocked);
    set_mask(&blocked, &earlier);
    if (lock(SAVING_PATIENCE_NS)) {
        Json json = new_json();
        if (self) charge_rest(self);
        put_summary(&json);
        active = 0; /* so that our own writing is not timed */
        append_json(output_path, &json);
        active = 1;
        unlock();
    }
    set_mask(&earlier, NULL);
    errno = error;
}

/* A program that outlives the signal goes on being sampled, and saves again. */
EXPORT void mpiperf_save_samples(void) { save(); }

static void unload(UNUSED void *nothing)
{
    if (active && getpid() == own_pid) fcloseall(); /* as exit is about to, so that those bytes count */
    save();
    active = 0;
}

EXPORT void _exit(int status)
{
    save();
    if (next_exit) next_exit(status);
    for (;;) syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status) { _exit(status); }
