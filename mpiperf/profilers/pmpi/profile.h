/* What the generated wrappers and the profiler's own files share. Each thread keeps its own
   tallies and events, so that a call takes no lock. */
#ifndef MPIPERF_PROFILE_H
#define MPIPERF_PROFILE_H

#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "marks.h"

/* Bin 0 is for no bytes, and bin b for 2^(b-1) to 2^b - 1. The last is for an unknown size. */
#define BINS 65
typedef struct { int64_t calls, ticks, bytes; } Bin;

/* `what` is a call's number, or a region's plus call_count, or one of these. output.py mirrors it. */
enum { STEP_EVENT = -1, FLUSH_EVENT = -2 };
typedef struct { int64_t begin, end, bytes; int32_t what, thread; } Event;

typedef struct { int32_t what; int64_t begin; } Frame;

/* Where in the run a call is made. output.py mirrors it. */
enum { OUTSIDE_STEPS, FIRST_STEP, IN_STEPS, LATER_LOOPS, PHASES };

typedef struct Thread {
    int inside; /* a wrapped call: Fortran's may go through C's, and a library's through its own */
    int64_t begin, end;
    Bin **row; /* the bins of each phase and call in the innermost region */
    Event *events;
    int used, number, retired, depth, room;
    int64_t dropped, uncounted;
    Frame *stack;
    struct Thread *next;
    Bin **rows[MARKS_MAX_REGIONS + 1]; /* the first is for calls outside all regions */
} Thread;

extern const char *const call_names[];
extern const int call_count;

/* profile.c */
extern int active, paused, use_tsc;
extern Thread *threads;
extern const char *region_names[MARKS_MAX_REGIONS];
void start_threads(void);
void *allocate(size_t bytes);
void *find_next(const char *symbol);
Thread *enter(void **next, const char *symbol);
void count_call(Thread *thread, int call, int64_t bytes);
int end_thread(void);

/* trace.c */
extern int tracing;
void start_trace(const char *path, int64_t max_events);
void add_event(Thread *thread, int what, int64_t begin, int64_t end, int64_t bytes);
void end_trace(void);
void describe_trace(FILE *json);

/* clocks.c: this rank's ticks and ns at one moment; and what to add to get rank 0's ns then. */
typedef struct { int64_t ticks, ns; } Moment;
typedef struct { int64_t ns, offset, error; } Alignment;
void choose_clock(void);
Moment moment(void);
Alignment align_clock(void);

static inline int64_t ticks(void)
{
#ifdef __x86_64__
    if (use_tsc) return __builtin_ia32_rdtsc();
#endif
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* Whether the call is to be counted. Its bytes are worked out after this, so off its clock. */
int stop(Thread *thread);

/* The spellings of compilers that do not add one underscore. */
#define FORTRAN_ALIASES(name, NAME)                                  \
    EXPORT __typeof__(name##_) name __attribute__((alias(#name "_"))); \
    EXPORT __typeof__(name##_) NAME __attribute__((alias(#name "_"))); \
    EXPORT __typeof__(name##_) name##__ __attribute__((alias(#name "_")));

#endif
