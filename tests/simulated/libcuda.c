/* The part of the CUDA driver that device.h calls, for a simulated GPU: a queue of work that runs
   in real time while the host goes on. `launch` adds to the default stream, `launch_aside` to a
   non-blocking one. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t busy_until, aside_until;
static int context, resets, waits;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }
static void spin(int64_t ns) { for (int64_t end = now() + ns; now() < end;) continue; }

static int wait_until(int64_t time)
{
    struct timespec until = {time / 1000000000, time % 1000000000};
    waits += now() < time;
    while (now() < time) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    return 0;
}

void make_context(void) { spin(2000000); context = 1; }
void reset(void) { wait_until(busy_until); resets++; }
void launch(int us) { busy_until = later(busy_until, now()) + us * 1000LL; spin(3000); }
void launch_aside(int us) { aside_until = later(aside_until, now()) + us * 1000LL; spin(3000); }
int blocking_waits(void) { return waits; }
int64_t idle_at(void) { return later(busy_until, aside_until); }

int cuCtxGetCurrent(void **out) { *out = context ? &context : NULL; return 0; }
int cuCtxGetId(void *of, unsigned long long *id) { *id = resets; return 0; }
int cuCtxPushCurrent_v2(void *pushed) { return 0; }
int cuCtxPopCurrent_v2(void **popped) { return 0; }
int cuCtxSynchronize(void) { return wait_until(idle_at()); }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Simulated"); return 0; }
int cuDeviceGetPCIBusId(char *bus, int size, int device) { strcpy(bus, "0000:00:00.0"); return 0; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = getenv("SIMULATED_EXCLUSIVE") ? 3 : 0;
    return 0;
}

int cuMemGetInfo_v2(size_t *unused, size_t *total)
{
    *unused = 99 << 20;
    *total = 100 << 20;
    return 0;
}

int cuEventCreate(int64_t **event, unsigned flags) { return !(*event = calloc(1, 8)); }
int cuEventDestroy_v2(int64_t *event) { free(event); return 0; }
int cuEventSynchronize(int64_t *event) { return wait_until(*event); }

/* An event, or a stream other than those two, is the time that it will have reached. */
int cuStreamCreate(int64_t **stream, unsigned flags) { return !(*stream = calloc(1, 8)); }
int cuStreamDestroy_v2(int64_t *stream) { free(stream); return 0; }

int cuStreamWaitEvent(int64_t *stream, int64_t *event, unsigned flags)
{
    *stream = later(*stream, *event);
    return 0;
}

int cuEventRecord(int64_t *event, int64_t *stream)
{
    *event = later(stream ? *stream : busy_until, now());
    return 0;
}

int cuEventElapsedTime(float *ms, int64_t *start, int64_t *end)
{
    *ms = (*end - *start) * 1e-6;
    return !*start || !*end ? 400 : *end > now() ? 600 : 0; /* never recorded; not ready */
}
