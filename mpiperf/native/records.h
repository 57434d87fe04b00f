/* Every struct that Python reads or writes. records.py mirrors them, and a test compares the two. */
#ifndef MPIPERF_RECORDS_H
#define MPIPERF_RECORDS_H

#include <stdint.h>

/* Between a rank and its supervisor. */
typedef struct { char name[24]; int64_t bytes; } PartHead;
typedef struct { int64_t pid, error, ns; } SpawnReport;

/* The marks. */
typedef struct { int64_t begin, end; int32_t loop, turn, counted, unused; } Step;
typedef struct { int32_t step, region; int64_t calls, time, self; } Sample;
typedef struct { int32_t number, steps, warm; } Turn;
typedef struct {
    int64_t pid, count, in_loop, ended, waiting_since, longest_step;
    int64_t steps_bytes, samples_bytes, names_bytes;
    int64_t unstored_steps, unstored_in_loop, unstored_time;
    int64_t foreign_marks, worker_marks, overlaps, cut_steps, lost_loops;
} Beat;

/* How far a GPU ran behind its host. */
typedef struct { int64_t step, begin, end; } StepLag;
typedef struct { int32_t step, region; int64_t time, self; } SampleLag;
typedef struct { int64_t first, last, end; } Batch;
typedef struct { int64_t region, time; } FirstCall;
typedef struct {
    int64_t asked, policy, error, contexts, exclusive, used_bytes, total_bytes;
    char name[96], bus[32];
} Device;

/* The MPI profiler. */
typedef struct { int64_t begin, end, bytes; int32_t what, thread; } Event;
typedef struct { const char *symbol; int64_t begin; } OpenCall; /* NULL outside MPI */
typedef struct { int64_t pid, address; } CallPlace;             /* of the main thread's OpenCall */

/* The search for an unmarked program's steps. */
typedef struct { int64_t site, call, ns; } SyncPoint;
typedef struct { int64_t site, ns; } Pass;
typedef struct { int64_t most, minus_fewest, threads, passes; } Agreement;
/* signature: of how many collectives came before each pass. ns: the mean time of a pass. */
typedef struct { double signature, minus_signature, ns, minus_ns; } SiteSpread;

#endif
