/* Timestamped events. Each thread fills one small buffer, and appends it to the rank's file. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "process.h"
#include "profile.h"

#define BUFFER_EVENTS 8192 /* 256 KiB */

int tracing;

static pthread_mutex_t file_lock = PTHREAD_MUTEX_INITIALIZER;
static const char *path;
static int file = -1, ended, capacity;
static int64_t limit, written, cut_off = INT64_MAX;

void start_trace(const char *events_path, int64_t max_events)
{
    path = events_path;
    limit = max_events;
    capacity = limit < BUFFER_EVENTS ? limit + 1 : BUFFER_EVENTS;
    tracing = 1;
}

/* The caller holds the lock. */
static void append(const Event *events, int count)
{
    if (file < 0) file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    const char *data = (const char *)events;
    for (size_t left = count * sizeof *events; left || file < 0;) {
        ssize_t done = file < 0 ? -1 : write(file, data, left);
        if (done < 0 && (file < 0 || errno != EINTR))
            process_fail_to_save(path);
        if (done > 0) data += done, left -= done;
    }
    written += count;
}

/* The pause is itself an event, so that no one takes it for the program's. */
static void flush(Thread *thread)
{
    int64_t begin = ticks();
    pthread_mutex_lock(&file_lock);
    if (!ended) append(thread->events, thread->used);
    if (written >= limit && cut_off == INT64_MAX)
        __atomic_store_n(&cut_off, begin, __ATOMIC_RELAXED);
    thread->events[0] = (Event){begin, ticks(), 0, FLUSH_EVENT, thread->number};
    thread->used = 1;
    pthread_mutex_unlock(&file_lock);
}

void add_event(Thread *thread, int what, int64_t begin, int64_t end, int64_t bytes)
{
    /* What began before the limit was reached is kept, so the timeline is whole up to there. */
    if (begin >= __atomic_load_n(&cut_off, __ATOMIC_RELAXED)) {
        thread->dropped++;
        return;
    }
    if (!thread->events) thread->events = allocate(capacity * sizeof(Event));
    thread->events[thread->used] = (Event){begin, end, bytes, what, thread->number};
    __atomic_store_n(&thread->used, thread->used + 1, __ATOMIC_RELEASE);
    if (thread->used == capacity) flush(thread);
}

void end_trace(void)
{
    pthread_mutex_lock(&file_lock);
    for (Thread *thread = threads; thread; thread = thread->next)
        append(thread->events, __atomic_load_n(&thread->used, __ATOMIC_ACQUIRE));
    ended = 1;
    if (close(file)) process_fail_to_save(path);
    pthread_mutex_unlock(&file_lock);
}

Traced traced(void)
{
    int64_t dropped = 0;
    for (Thread *thread = threads; thread; thread = thread->next) dropped += thread->dropped;
    return (Traced){written, dropped, dropped ? cut_off : 0};
}
