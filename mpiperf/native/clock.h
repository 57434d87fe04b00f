/* The one clock: CLOCK_MONOTONIC in ns, and ticks, which are quicker to read where they differ. */
#ifndef MPIPERF_CLOCK_H
#define MPIPERF_CLOCK_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static inline int64_t now_ns(void) { return clock_ns(CLOCK_MONOTONIC); }

/* Each library that reads ticks is one translation unit, and calls start_ticks once. */
static __attribute__((unused)) int use_tsc;

/* Out of line, so that a thousand wrappers don't each hold a copy. */
static __attribute__((noinline, unused)) int64_t ticks_without_tsc(void) { return now_ns(); }

static inline __attribute__((always_inline)) int64_t ticks(void)
{
#ifdef __x86_64__
    if (use_tsc) return __builtin_ia32_rdtsc();
#endif
    return ticks_without_tsc();
}

typedef struct { int64_t ticks, ns; } Moment;

/* Both clocks at once. The quickest of several tries was not interrupted. */
static inline Moment moment(void)
{
    Moment best = {0, 0};
    for (int64_t try = 0, least = INT64_MAX; try < 32; try++) {
        int64_t before = ticks(), ns = now_ns(), gap = ticks() - before;
        if (gap < least) least = gap, best = (Moment){before + gap / 2, ns};
    }
    return best;
}

/* The kernel keeps time by the TSC only if it is steady, and alike on all cores. */
static inline Moment start_ticks(void)
{
    char name[16] = "";
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "r");
    use_tsc = file && fgets(name, sizeof name, file) && strcmp(name, "tsc\n") == 0;
    if (file) fclose(file);
    return moment();
}

#endif
