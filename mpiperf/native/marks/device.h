/* The GPU's side of the clock; a part of marks.c, which includes it below its own state.

   A launch returns before its work has run, so the device passes each mark later than the host.
   This records that lag, and device_record.py adds it to the host's times. It calls the CUDA driver
   only once the program has made a context, so it serves any framework or language, and costs a
   program without one a comparison for each mark. */
#include <link.h>

enum { EVENTS, SYNC, BATCH };
enum { ENTER, LEAVE, BEGIN_STEP, END_STEP };

/* Marks that can be in flight. Past this many, each new one reads the oldest. */
#define RING 8192
/* Making a context takes far longer than this, so the first mark after it always looks. */
#define LOOK_EVERY_NS 1000000
/* No launch is this quick, so marks that follow each other so closely can share one event. */
#define NO_LAUNCH_NS 800
#define SHARED_FOR_NS 5000
/* A device that is still busy this long after our last event has work on a non-blocking stream. */
#define STRAY_NS 200000

typedef struct { int kind, region, outer, step, recorded, first; int64_t host, took; } Mark;
typedef struct { int64_t begin, inner; size_t row; int has_left; } RegionLag;

#define DRIVER_CALLS(X) \
    X(cuCtxGetCurrent, void **) X(cuCtxPushCurrent_v2, void *) X(cuCtxPopCurrent_v2, void **) \
    X(cuCtxSynchronize, void) X(cuCtxGetDevice, int *) X(cuMemGetInfo_v2, size_t *, size_t *) \
    X(cuDeviceGetName, char *, int, int) X(cuDeviceGetPCIBusId, char *, int, int) \
    X(cuDeviceGetAttribute, int *, int, int) X(cuStreamIsCapturing, void *, int *) \
    X(cuEventCreate, void **, unsigned) X(cuEventDestroy_v2, void *) \
    X(cuEventRecord, void *, void *) X(cuEventSynchronize, void *) \
    X(cuEventElapsedTime, float *, void *, void *) X(cuStreamCreate, void **, unsigned) \
    X(cuStreamDestroy_v2, void *) X(cuStreamWaitEvent, void *, void *, unsigned)
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
#define COMPUTE_MODE 20
#define STREAM_NON_BLOCKING 1
#define EVENT_DISABLE_TIMING 2
#define CONTEXT_IS_DESTROYED 709

static struct { DRIVER_CALLS(DECLARE) int (*cuCtxGetId)(void *, unsigned long long *); } cuda;
static struct {
    int loaded;
    int64_t next_look;
    void *context; /* NULL until the program has one */
    unsigned long long context_id, libraries;
    Device facts;

    Mark marks[RING];
    void *events[RING], *read_event; /* read_event was passed at read_at, on the host's clock */
    void *aside, *passing;           /* a stream of our own, and the event that it waits for */
    size_t head, tail;
    int64_t read_at, marked_at, recorded_at, step_lag, batch_first;
    RegionLag *regions;
    int region_count;
    Log step_lags, sample_lags, batches, first_calls;
} gpu;

static int succeeded(int status)
{
    if (status && !gpu.facts.error) gpu.facts.error = status;
    return !gpu.facts.error;
}

/* Have `event` take the time at which the default stream gets this far. On that stream itself, it
   would hold the next kernel up for about 2 µs; an event that takes no time does not. */
static int stamp(void *event)
{
    return succeeded(cuda.cuEventRecord(gpu.passing, NULL)) &&
           succeeded(cuda.cuStreamWaitEvent(gpu.aside, gpu.passing, 0)) &&
           succeeded(cuda.cuEventRecord(event, gpu.aside));
}

/* Reading marks */

static RegionLag *region_lag(int id)
{
    if (id >= gpu.region_count) {
        RegionLag *grown = realloc(gpu.regions, region_count * sizeof *grown);
        if (!grown) { out_of_memory = 1; return NULL; }
        memset(grown + gpu.region_count, 0, (region_count - gpu.region_count) * sizeof *grown);
        gpu.regions = grown;
        gpu.region_count = region_count;
    }
    return &gpu.regions[id];
}

static void credit_region(const Mark *mark, RegionLag *region, int64_t added)
{
    if (mark->first) append(&gpu.first_calls, &(FirstCall){mark->region, mark->took + added},
                            sizeof(FirstCall));
    SampleLag *rows = (SampleLag *)gpu.sample_lags.data;
    if (!region->row || rows[region->row - 1].step != mark->step) {
        append(&gpu.sample_lags, &(SampleLag){mark->step, mark->region, 0, 0}, sizeof *rows);
        if (out_of_memory) return;
        rows = (SampleLag *)gpu.sample_lags.data;
        region->row = gpu.sample_lags.used / sizeof *rows;
    }
    rows[region->row - 1].time += added;
    rows[region->row - 1].self += added - region->inner;
    if (mark->outer >= 0) gpu.regions[mark->outer].inner += added;
}

static void credit(const Mark *mark, int64_t lag)
{
    if (mark->kind == BEGIN_STEP) gpu.step_lag = lag;
    if (mark->kind == END_STEP)
        append(&gpu.step_lags, &(StepLag){mark->step, gpu.step_lag, lag}, sizeof(StepLag));
    if (mark->kind != ENTER && mark->kind != LEAVE) return;

    RegionLag *region = region_lag(region_count - 1) ? &gpu.regions[mark->region] : NULL;
    if (!region) return;
    if (mark->kind == LEAVE) credit_region(mark, region, lag - region->begin);
    region->begin = mark->kind == ENTER ? lag : 0;
    region->inner = 0;
}

static void read_oldest(void)
{
    size_t slot = gpu.tail++ % RING;
    if (gpu.marks[slot].recorded) {
        /* Each event is timed from the one before it: the answer is only a float. */
        void *event = gpu.events[slot];
        float ms;
        if (!succeeded(cuda.cuEventSynchronize(event)) ||
            !succeeded(cuda.cuEventElapsedTime(&ms, gpu.read_event, event)))
            return;
        gpu.read_at += (int64_t)(ms * 1e6 + 0.5);
        gpu.events[slot] = gpu.read_event;
        gpu.read_event = event;
    }
    credit(&gpu.marks[slot], gpu.read_at - gpu.marks[slot].host);
}

/* Read every mark, and wait until the device is idle. Returns the wait for work that no event
   covered. */
static int64_t drain(void)
{
    while (gpu.tail != gpu.head && !gpu.facts.error) {
        beat->count += gpu.marks[gpu.tail % RING].kind == END_STEP; /* a long queue is no hang */
        read_oldest();
    }
    if (gpu.facts.policy == EVENTS) {
        if (!stamp(gpu.read_event) || !succeeded(cuda.cuEventSynchronize(gpu.read_event))) return 0;
        gpu.read_at = now_ns();
        gpu.marked_at = 0;
    }
    int64_t since = now_ns();
    succeeded(cuda.cuCtxSynchronize());
    return now_ns() - since;
}

/* Events cannot see a non-blocking stream, so a program that uses one is synchronised instead. */
static int64_t drain_for_strays(void)
{
    int64_t wait = drain();
    if (wait < STRAY_NS || gpu.facts.policy != EVENTS) return 0;
    gpu.facts.policy = SYNC;
    return wait;
}

/* Finding the program's context */

static int find_driver(struct dl_phdr_info *library, UNUSED size_t size, void *first)
{
    if (*(int *)first && library->dlpi_adds == gpu.libraries) return -1;
    *(int *)first = 0;
    gpu.libraries = library->dlpi_adds;
    return strstr(library->dlpi_name, "libcuda.so") != NULL;
}

static void load_driver(void)
{
    int first = 1;
    if (dl_iterate_phdr(find_driver, &first) != 1) return;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    gpu.loaded = driver != NULL;
#define BIND(name, ...) gpu.loaded = gpu.loaded && (*(void **)&cuda.name = dlsym(driver, #name));
    DRIVER_CALLS(BIND)
    if (gpu.loaded) *(void **)&cuda.cuCtxGetId = dlsym(driver, "cuCtxGetId"); /* CUDA 12 */
}

/* A reset destroys a context's events, but its address stays the same. */
static unsigned long long identity(void *context)
{
    unsigned long long id = 0;
    return cuda.cuCtxGetId && cuda.cuCtxGetId(context, &id) ? ULLONG_MAX : id;
}

static void attach(void *context)
{
    int number, mode;
    if (cuda.cuCtxGetDevice(&number) || cuda.cuEventCreate(&gpu.read_event, 0)) return;
    succeeded(cuda.cuEventCreate(&gpu.passing, EVENT_DISABLE_TIMING));
    succeeded(cuda.cuStreamCreate(&gpu.aside, STREAM_NON_BLOCKING));
    gpu.context = context;
    gpu.context_id = identity(context);
    if (!gpu.facts.contexts++) {
        const char *policy = getenv("MPIPERF_GPU_TIMING");
        if (policy && timing)
            gpu.facts.asked = !strcmp(policy, "sync") ? SYNC : !strcmp(policy, "batch") ? BATCH : 0;
        gpu.facts.policy = gpu.facts.asked;
        gpu.batch_first = steps.used / sizeof step;
    }
    cuda.cuDeviceGetName(gpu.facts.name, sizeof gpu.facts.name, number);
    cuda.cuDeviceGetPCIBusId(gpu.facts.bus, sizeof gpu.facts.bus, number);
    gpu.facts.exclusive = !cuda.cuDeviceGetAttribute(&mode, COMPUTE_MODE, number) && mode;
    for (int slot = 0; slot < RING; slot++) {
        gpu.events[slot] = NULL;
        if (gpu.facts.policy == EVENTS) succeeded(cuda.cuEventCreate(&gpu.events[slot], 0));
    }
    if (gpu.facts.policy == EVENTS) drain();
}

static void detach(void)
{
    void *context = gpu.context;
    gpu.context = NULL;
    if (identity(context) != gpu.context_id || cuda.cuCtxPushCurrent_v2(context)) {
        if (gpu.tail != gpu.head) succeeded(CONTEXT_IS_DESTROYED);
        return;
    }
    drain();
    for (int slot = 0; slot < RING && gpu.events[slot]; slot++)
        cuda.cuEventDestroy_v2(gpu.events[slot]);
    cuda.cuEventDestroy_v2(gpu.read_event);
    cuda.cuEventDestroy_v2(gpu.passing);
    cuda.cuStreamDestroy_v2(gpu.aside);
    cuda.cuCtxPopCurrent_v2(&context);
}

/* Whether the program has a GPU that can be timed. This follows it from one context to the next. */
static int follow_context(int64_t time)
{
    if (!gpu.context) {
        gpu.next_look = time + LOOK_EVERY_NS;
        if (!gpu.loaded) load_driver();
    }
    void *context;
    if (!gpu.loaded || gpu.facts.error) return 0;
    if (cuda.cuCtxGetCurrent(&context)) context = NULL;
    if (gpu.context && (context != gpu.context || identity(context) != gpu.context_id)) detach();
    if (!gpu.context && context) attach(context);
    if (gpu.context) gpu.next_look = 0;
    return gpu.context && !gpu.facts.error;
}

/* Making marks */

/* An event on the default stream would break a graph that is being captured. */
static int is_capturing(void)
{
    int capturing;
    return cuda.cuStreamIsCapturing(NULL, &capturing) || capturing;
}

static void queue(Mark *mark)
{
    if (gpu.head - gpu.tail == RING) read_oldest();
    size_t slot = gpu.head++ % RING;
    int64_t time = now_ns();
    int close = mark->host - gpu.marked_at < NO_LAUNCH_NS;
    if (!close || time - gpu.recorded_at > SHARED_FOR_NS) {
        mark->recorded = !is_capturing();
        if (mark->recorded) stamp(gpu.events[slot]);
        time = gpu.recorded_at = now_ns();
    }
    if (mark->kind == ENTER || mark->kind == BEGIN_STEP) mark->host = time;
    gpu.marks[slot] = *mark;
    gpu.marked_at = time;
}

/* Wait for the steps up to `last`. Where their marks cannot tell when each ran, they form a batch,
   of which only the total is known. */
static void wait_for_steps(int64_t last)
{
    if (last < gpu.batch_first) { drain(); return; }
    if (drain_for_strays() || gpu.facts.policy == BATCH)
        append(&gpu.batches, &(Batch){gpu.batch_first, last, now_ns()}, sizeof(Batch));
    gpu.batch_first = last + 1;
}

/* A region's first call is waited for: it is start-up, and it shows up stray streams early. */
static void wait_for_first_call(Mark *mark)
{
    if (is_capturing()) return;
    int64_t stray = drain_for_strays();
    if (!stray || out_of_memory) return;
    mark->first = 0;
    credit(mark, stray);
    ((FirstCall *)(gpu.first_calls.data + gpu.first_calls.used))[-1].time += stray;
}

/* Returns the host's time for a mark that opens an interval: our own cost is no part of that. */
static int64_t device_mark(Mark mark)
{
    if (!follow_context(mark.host)) return mark.host;
    int opens = mark.kind == ENTER || mark.kind == BEGIN_STEP, policy = gpu.facts.policy;
    if (mark.kind == LEAVE && region_lag(mark.region)) {
        mark.first = !gpu.regions[mark.region].has_left;
        gpu.regions[mark.region].has_left = 1;
    }

    if (policy == EVENTS) {
        queue(&mark);
        if (mark.first) wait_for_first_call(&mark);
    } else if (policy == SYNC || (!in_step && mark.kind <= LEAVE)) {
        succeeded(cuda.cuCtxSynchronize());
        if (opens) mark.host = now_ns();
        credit(&mark, opens ? 0 : now_ns() - mark.host);
    } else if (opens) {
        mark.host = now_ns();
    }

    /* Start-up, and under `batch` a turn's warm step, must not spill into the steps that count. */
    if (mark.kind == END_STEP && !step.counted && !step.loop && (!mark.step || policy == BATCH))
        wait_for_steps(mark.step);
    return mark.host;
}

/* What marks.c calls */

static inline int64_t device_open(int kind, int region)
{
    int64_t time = now_ns();
    if (time < gpu.next_look) return time;
    return device_mark((Mark){.kind = kind, .region = region, .host = time});
}

static inline void device_leave(int id, int64_t took, int in_this_step)
{
    Region *region = &regions[id];
    if (region->begin + took < gpu.next_look) return;
    device_mark((Mark){LEAVE, id, region->outer, in_this_step ? (int)(steps.used / sizeof step) : OUTSIDE,
                       .host = region->begin + took, .took = took});
}

static inline void device_end_step(void)
{
    if (step.end < gpu.next_look) return;
    device_mark((Mark){.kind = END_STEP, .step = steps.used / sizeof step, .host = step.end});
}

/* Before and after a loop, and at the end of a turn: nothing is left running. */
static void device_settle(void)
{
    if (follow_context(now_ns())) wait_for_steps((int64_t)(steps.used / sizeof step) - 1);
}

static void device_note_memory(void)
{
    size_t unused, total;
    if (!gpu.context || cuda.cuMemGetInfo_v2(&unused, &total)) return;
    gpu.facts.used_bytes = total - unused;
    gpu.facts.total_bytes = total;
}

void marks_wait_for_device(void)
{
    int64_t time = now_ns();
    if (time >= gpu.next_look && follow_context(time)) succeeded(cuda.cuCtxSynchronize());
}

/* The step's regions now lie outside all steps. */
static void device_abandon_step(void)
{
    device_settle();
    SampleLag *rows = (SampleLag *)gpu.sample_lags.data;
    for (size_t row = 0; row < gpu.sample_lags.used / sizeof *rows; row++)
        if (rows[row].step == (int32_t)(steps.used / sizeof step)) rows[row].step = OUTSIDE;
}

static int device_save(void)
{
    if (!gpu.facts.contexts) return 0;
    if (gpu.context && gpu.tail != gpu.head) detach();
    return process_tell("step-lags", gpu.step_lags.data, gpu.step_lags.used) ||
           process_tell("sample-lags", gpu.sample_lags.data, gpu.sample_lags.used) ||
           process_tell("batches", gpu.batches.data, gpu.batches.used) ||
           process_tell("first-calls", gpu.first_calls.data, gpu.first_calls.used) ||
           process_tell("device", &gpu.facts, sizeof gpu.facts);
}
