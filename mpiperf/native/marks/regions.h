/* The regions' side of the clock; a part of marks.c, which includes it below its own state. */

/* Names */

static int is_named(int id, const char *name, size_t length)
{
    return regions[id].length == length && !memcmp(regions[id].name, name, length);
}

/* The slot of this name, or the empty one where it belongs. */
static int *slot_of(const char *name, size_t length)
{
    uint32_t hash = 5381;
    for (size_t at = 0; at < length; at++) hash = 33 * hash + (unsigned char)name[at];
    for (hash = (hash * 2654435769u) >> (32 - SLOT_BITS);; hash = (hash + 1) % (1 << SLOT_BITS)) {
        int id = __atomic_load_n(&slots[hash], __ATOMIC_ACQUIRE) - 1;
        if (id < 0 || is_named(id, name, length)) return &slots[hash];
    }
}

static int add_region(const char *name, size_t length)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int *slot = slot_of(name, length);
    char *copy = *slot || region_count == MARKS_MAX_REGIONS ? NULL : strndup(name, length);
    if (copy) {
        regions[region_count] = (Region){.name = copy, .length = length, .parent = -1};
        __atomic_store_n(slot, ++region_count, __ATOMIC_RELEASE);
    }
    int id = *slot - 1;
    pthread_mutex_unlock(&lock);
    return id;
}

int marks_find_region(const char *name, size_t length)
{
    /* Another thread may have just given the empty slot to another name. */
    int id = __atomic_load_n(slot_of(name, length), __ATOMIC_ACQUIRE) - 1;
    return id >= 0 && is_named(id, name, length) ? id : add_region(name, length);
}

int marks_region(const char *name) { return marks_find_region(name, strlen(name)); }
const char *marks_name(int id) { return regions[id].name; }
void marks_time_thread(int this_one) { owner = this_one ? pthread_self() : (pthread_t)0; }

/* Who hears of a region */

void mpiperf_switch_regions(int on)
{
    switches += marks_regions_are_off != !on;
    marks_regions_are_off = !on;
}

static inline int is_owner(void) { return pthread_equal(pthread_self(), owner); }

static inline Entries *entries_of(int id)
{
    static __thread Entries foreign[MARKS_MAX_REGIONS];
    return is_owner() ? &regions[id].entries : &foreign[id];
}

int marks_is_heard(int id) { return entries_of(id)->heard && !entries_of(id)->muted; }

/* Timing. Each moment is the own time of the region that was entered last, of those still open. */

static inline Open *opened(void) { return (Open *)stack.data; }
static inline int height(void) { return stack.used / sizeof(Open); }
static inline int top(void) { return stack.used ? opened()[height() - 1].region : -1; }

static inline void charge(int id, int64_t time)
{
    if (id >= 0) regions[id].self += time - charged_until;
    charged_until = time;
}

/* A region's parent is the one in which the steps first enter it, or else the set-up. */
static void adopt(int id)
{
    Region *region = &regions[id];
    int ancestor = top();
    while (ancestor >= 0 && ancestor != id) ancestor = regions[ancestor].parent;
    if (ancestor < 0) region->parent = top();
    region->entered = 1 + in_step;

    char numbers[32];
    append(&names, numbers, snprintf(numbers, sizeof numbers, "%d %d ", id, region->parent));
    append(&names, region->name, region->length + 1);
    beat->names_bytes = names.used;
}

static inline void open_region(int id, int calls)
{
    Region *region = &regions[id];
    int outer = top();
    region->calls += calls;
    if (outer == id) { opened()[height() - 1].repeats++; return; }
    if (!reserve(&stack, sizeof(Open))) { timing = 0; return; }

    int is_outermost = !region->depth++; /* recursion is timed once */
    if (is_outermost && region->entered <= in_step) adopt(id);
    opened()[height()] = (Open){id, 0, is_outermost};
    stack.used += sizeof(Open);
    if (!is_outermost) { charge(outer, now_ns()); return; }
    region->switches = switches;
    region->outer = outer;
    region->begin = device_open(ENTER, id);
    charge(outer, region->begin);
}

/* Tasks and generators leave regions out of order, and tools expect them to nest. So a tool is told
   that the regions above `at` were left, and then that they were entered again. */
static void tell_of_those_above(int at, int entering)
{
    for (int n = 1; listener && at + n < height(); n++) {
        Open *open = &opened()[entering ? at + n : height() - n];
        for (int repeat = 0; repeat <= open->repeats; repeat++)
            listener(open->region, regions[open->region].name, entering);
    }
}

static inline void add_up(int id, int64_t end)
{
    Region *region = &regions[id];
    if (region->switches == switches) {
        /* A region that began before this step encloses the loop, and belongs to no step. */
        Tally *tally = in_step && region->begin >= step.begin ? &region->step : &region->outside;
        device_leave(id, end - region->begin, tally == &region->step);
        if (tally == &region->step && !region->is_touched++) touched[touched_count++] = id;
        tally->calls += region->calls;
        tally->time += end - region->begin;
        tally->self += region->self;
    }
    region->calls = region->self = 0;
}

static inline void close_region(int id, int is_told)
{
    int at = height() - 1;
    while (opened()[at].region != id) at--;
    int is_last = !opened()[at].repeats, is_in_order = at == height() - 1;
    if (is_last) {
        charge(top(), now_ns());
        if (!--regions[id].depth) add_up(id, charged_until);
    }
    if (is_told && listener) {
        tell_of_those_above(at, 0);
        listener(id, regions[id].name, 0);
        tell_of_those_above(at, 1);
    }
    opened()[at].repeats--;
    if (!is_in_order) {
        beat->overlaps = 1;
        if (is_last) memmove(&opened()[at], &opened()[at + 1], (height() - at - 1) * sizeof(Open));
    }
    stack.used -= is_last * sizeof(Open);
}

int marks_enter(int id, int calls)
{
    Entries *entries = entries_of(id);
    if (marks_regions_are_off || entries->muted) {
        entries->muted += entries->heard > 0;
        return 0;
    }
    entries->heard++;
    if (listener) listener(id, regions[id].name, 1);
    if (timing && is_owner()) open_region(id, calls);
    else if (timing) beat->foreign_marks = 1;
    else if (is_worker) marks_note_worker();
    return 1;
}

void marks_leave(int id)
{
    Entries *entries = entries_of(id);
    if (!entries->heard) return;
    if (entries->muted) { entries->muted--; return; }
    entries->heard--;
    if (timing && is_owner() && regions[id].depth) close_region(id, 1);
    else if (listener) listener(id, regions[id].name, 0);
}

/* What the steps ask */

static void store_tally(int32_t number, int id, Tally *tally)
{
    if (!tally->calls && !tally->time) return;
    Sample sample = {number, id, tally->calls, tally->time, tally->self};
    append(&samples, &sample, sizeof sample);
    *tally = (Tally){0};
}

/* Give the step's regions to the step with this number, or to the time outside all steps. */
static void store_touched(int32_t number)
{
    for (int at = 0; at < touched_count; at++) {
        Region *region = &regions[touched[at]];
        region->is_touched = 0;
        if (number != OUTSIDE) { store_tally(number, touched[at], &region->step); continue; }
        region->outside.calls += region->step.calls;
        region->outside.time += region->step.time;
        region->outside.self += region->step.self;
        region->step = (Tally){0};
    }
    touched_count = 0;
}

/* Time asleep is no part of a region that encloses the loop. */
static void skip_sleep(int64_t asleep)
{
    charged_until += asleep;
    for (int at = 0; at < height(); at++)
        if (opened()[at].is_outermost) regions[opened()[at].region].begin += asleep;
}

static void store_outside(void)
{
    while (timing && stack.used) close_region(top(), 0);
    for (int id = 0; id < region_count; id++) store_tally(OUTSIDE, id, &regions[id].outside);
}
