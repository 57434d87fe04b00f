/* How fast would a node's ranks compute, if fewer of them shared it? Let only K compute at once.

   The ranks form K groups of neighbours, each with one token. A rank takes its group's token as it
   leaves MPI, and passes it on as it enters a call that can wait. K changes from slot to slot. Each
   piece of work between two calls is tallied by those calls and by K, so like is compared with like.

   Ranks may also wait for each other outside MPI. So no wait for a token is endless: one that is
   too long ends the slot, and a new slot has new tokens. Only one node of a job has any. */
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "json.h"
#include "preload.h"
#include "profile.h"

#define MEASURED_NS 40000000 /* of one rank's work in a slot; less where many share a token */
#define LEAST_MEASURED_NS 5000000
#define SHARERS_AT_FULL_LENGTH 16
#define LEAST_PATIENCE_NS 250000000
#define SHORTEST_OCTAVE_NS 8192
#define OCTAVES 32
#define SPINS 512 /* between two looks at the clock */

/* A slot's first work finds the caches and the ranks' rhythm of the slot before, and is not counted.
   The slot lasts until all counted work has ended, so that long pieces are not dropped. */
enum { SETTLING, MEASURING, CLOSING, STAGES };

/* What a node's ranks share. A seat is a rank's, and also holds the token of the group with its
   number: the slot times MAX_SEATS, plus the holder's seat. That of an earlier slot is free. */
#define MAX_SEATS (1 << 16)
#define NO_HOLDER (MAX_SEATS - 1)
typedef struct { int64_t token, is_waiting, is_counted; } __attribute__((aligned(128))) Seat;
typedef struct { int64_t stage, longest_ns, timeouts; Seat seats[]; } SharedNode;

int has_tokens, level_count, ranks_at_level[MAX_LEVELS];
EXPORT volatile int mpiperf_counted_level = -1;
EXPORT volatile int64_t mpiperf_sampled_tally; /* the sampler makes it negative, to ask for this piece's */

static volatile SharedNode *node;
static int seat, seat_count;
static uint64_t slots_seed;
static int64_t from_ns, until_ns, has_begun;
static double ns_per_tick;

static struct {
    int64_t stage, stage_began_ns, worked_ns; /* the stage that it last saw, and its work in that */
    int64_t longest_ns, last_longest_ns;      /* piece of work in this slot, and in the one before */
    int64_t token, context;
    int group;
} own = {.token = -1};

/* run_ticks: of its counted work on a full node, with the calls that ended it. */
static struct { int64_t run_ticks, touched_bytes, calls, side_calls, side_bytes; } totals;

#define SWAP(place, expected, value) __sync_bool_compare_and_swap(&(place), expected, value)

/* Slots */

/* A round has each limited level once, and a full node as often as them all: its noise is in every
   ratio. Longer slots for it would not do, since they would meet other parts of a loop. */
static int slots_in_round(void) { return 2 * (level_count - 1); }

/* The first round takes them in order, since the deepest may be too slow. */
static int level_of(int64_t slot)
{
    int levels[2 * MAX_LEVELS] = {0, 1, 0, 2, 0, 3};
    int64_t round = slot / slots_in_round();
    for (int at = slots_in_round(); round && at-- > 1;) {
        int other = mixed(slots_seed + 2 * MAX_LEVELS * round + at) % (at + 1), kept = levels[at];
        levels[at] = levels[other], levels[other] = kept;
    }
    return levels[slot % slots_in_round()];
}

static int sharers_at(int level) { return (seat_count + ranks_at_level[level] - 1) / ranks_at_level[level]; }

static int64_t patience_ns(void) { return LEAST_PATIENCE_NS + 4 * node->longest_ns; }

/* A stage's length varies, so that it keeps time with no loop. */
static int is_over(int64_t stage, int64_t now)
{
    int sharers = sharers_at(level_of(stage / STAGES));
    if (stage % STAGES == CLOSING) {
        for (int other = 0; other < seat_count; other++)
            if (node->seats[other].is_counted) return now - own.stage_began_ns > sharers * patience_ns();
        return 1;
    }
    int64_t length_ns = MEASURED_NS;
    if (sharers > SHARERS_AT_FULL_LENGTH) length_ns = length_ns * SHARERS_AT_FULL_LENGTH / sharers;
    if (length_ns < LEAST_MEASURED_NS) length_ns = LEAST_MEASURED_NS;
    if (stage % STAGES == SETTLING) length_ns /= 4;
    else if (length_ns < 2 * own.last_longest_ns) length_ns = 2 * own.last_longest_ns;
    return own.worked_ns > length_ns / 2 + length_ns * (int64_t)(mixed(slots_seed ^ stage) % 1000) / 1000;
}

/* The data that the rank works on, by which it may come to fit a cache */

static void forget_touched_pages(void)
{
    enum { BYTES = 1 << 20 };
    int file = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
    if (file >= 0) (void)!write(file, "1", 1), close(file);
    /* A page is marked again only once it has left the TLB. Unmapping many pages empties that. */
    munmap(memset(pages(BYTES), 1, BYTES), BYTES);
}

static void count_touched_pages(void)
{
    char line[512], access[8] = "";
    long kb, bytes = 0;
    FILE *file = fopen("/proc/self/smaps", "re");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "Referenced: %ld", &kb) == 1) bytes += access[1] == 'w' ? 1024 * kb : 0;
        else sscanf(line, "%*x-%*x %7s", access);
    if (file) fclose(file);
    if (bytes > totals.touched_bytes) totals.touched_bytes = bytes;
}

static void see_stage(int64_t stage, int64_t now)
{
    int64_t slot = stage / STAGES, round = slot / slots_in_round();
    if (slot != own.stage / STAGES) own.last_longest_ns = own.longest_ns, own.longest_ns = 0;
    /* The program may free its data before it ends, so they are counted on the way, ever more seldom. */
    if (round != own.stage / STAGES / slots_in_round() && !(round & (round - 1))) count_touched_pages();
    own.stage = stage, own.stage_began_ns = now, own.worked_ns = 0;
}

/* Tokens */

static int group_of(int other, int level) { return other * ranks_at_level[level] / seat_count; }

void pass_token(void)
{
    if (own.token < 0) return;
    int level = level_of(own.token / MAX_SEATS), next = NO_HOLDER;
    for (int step = 1; step < seat_count && next == NO_HOLDER; step++) {
        int other = (seat + step) % seat_count;
        if (group_of(other, level) == own.group && node->seats[other].is_waiting) next = other;
    }
    SWAP(node->seats[own.group].token, own.token, own.token - seat + next);
    own.token = -1;
}

/* It spins, as MPI does: a core that slept would wake with cold caches and a slow clock. */
static void relax(void)
{
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}

/* Returns once it holds its group's token, or the slot has ended. */
static void await_token(int64_t slot, int level)
{
    own.group = group_of(seat, level);
    volatile int64_t *token = &node->seats[own.group].token;
    int64_t wanted = slot * MAX_SEATS + seat, seen = -1, since_ns = 0;
    node->seats[seat].is_waiting = 1;
    for (int spins = 1; node->stage / STAGES == slot; spins++, relax()) {
        int64_t found = *token;
        int is_free = found / MAX_SEATS < slot || found == slot * MAX_SEATS + NO_HOLDER;
        if (found == wanted || (is_free && SWAP(*token, found, wanted))) {
            own.token = wanted;
            break;
        }
        if (spins % SPINS) continue;

        syscall(SYS_sched_yield);
        int64_t now = now_ns(), stage = node->stage;
        if (found != seen) seen = found, since_ns = now;
        int is_stuck = now - since_ns > patience_ns();
        if ((is_stuck || now > until_ns) && stage / STAGES == slot && SWAP(node->stage, stage, (slot + 1) * STAGES))
            __sync_fetch_and_add(&node->timeouts, is_stuck);
    }
    node->seats[seat].is_waiting = 0;
}

/* Returns the stage in which the rank may now work; or -1, if the tokens' time is over. */
static int64_t take_token(void)
{
    for (int64_t now; (now = now_ns()) <= until_ns;) {
        int64_t stage = node->stage, slot = stage / STAGES;
        if (stage != own.stage) see_stage(stage, now);
        if (level_of(slot) && own.token != slot * MAX_SEATS + seat) await_token(slot, level_of(slot));
        else if (is_over(stage, now)) SWAP(node->stage, stage, stage + 1);
        else return stage;
    }
    return -1;
}

/* Work */

void leave_slot(void)
{
    if (!has_tokens) return;
    pass_token();
    node->seats[seat].is_counted = 0, mpiperf_counted_level = -1;
}

int is_counted_on_full_node(const Thread *thread) { return thread == main_thread && !mpiperf_counted_level; }

/* One site may begin and end work of many sizes, as on a multigrid's levels. Its messages and its
   length tell them apart. Work that is timed for no level still shows how often its kind comes. */
static void count_work(Thread *thread, Site *site, int64_t work_ticks, int size_class)
{
    int64_t work_ns = work_ticks * ns_per_tick, slot = own.stage / STAGES;
    own.worked_ns += work_ns;
    if (work_ns > own.longest_ns) own.longest_ns = work_ns;
    /* Only without tokens is it sure that the work did not wait for one. */
    if (!level_of(slot) && work_ns > node->longest_ns) node->longest_ns = work_ns;

    int level = mpiperf_counted_level;
    if (level < 0 || node->stage / STAGES != slot) level = MAX_LEVELS;
    if (!level) totals.run_ticks += thread->end - thread->gap_begin;
    if (work_ticks <= 0) return;
    int octave = 63 - __builtin_clzll(work_ns / SHORTEST_OCTAVE_NS | 1);
    uint64_t context = mixed(own.context << 8 | size_class) % 1024;
    Tally *tally = find_tally(thread, site, LIMITED, (context * OCTAVES + octave) * (MAX_LEVELS + 1) + level);
    tally->calls++, tally->ticks += work_ticks;
    if (mpiperf_sampled_tally < 0) mpiperf_sampled_tally = (int64_t)site->number << 32 | tally->key;
}

/* After a call: count the work that led up to it, and wait until the rank may do the next. */
void await_turn(Thread *thread, Site *site, int64_t work_ticks, int size_class)
{
    totals.calls++;
    if (has_begun) count_work(thread, site, work_ticks, size_class);
    else if (now_ns() < from_ns) return;
    else has_begun = 1, forget_touched_pages();

    node->seats[seat].is_counted = 0, mpiperf_counted_level = -1;
    own.context = (int64_t)site->number << 8 | size_class;
    int64_t stage = take_token();
    if (stage < 0) end_tokens();
    else if (stage % STAGES == MEASURING) node->seats[seat].is_counted = 1, mpiperf_counted_level = level_of(stage / STAGES);
    thread->end = ticks();
    if (thread->polling.since) thread->polling.since = thread->end;
}

void count_side_call(int64_t bytes)
{
    __atomic_add_fetch(&totals.side_calls, 1, __ATOMIC_RELAXED);
    __atomic_add_fetch(&totals.side_bytes, bytes > 0 ? bytes : 0, __ATOMIC_RELAXED);
}

/* Start and end */

static int topology_number(const char *file)
{
    char path[128];
    int number = 0;
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/%s", sched_getcpu(), file);
    FILE *stream = fopen(path, "re");
    if (stream) (void)!fscanf(stream, "%d", &number), fclose(stream);
    return number & 0xfff;
}

/* The node's ranks by socket, cache and core, so that the tokens are spread as fewer ranks would be. */
static MPI_Comm neighbours_in_order(void)
{
    MPI_Comm ranks;
    int place = topology_number("topology/physical_package_id") % 128 << 24;
    place |= topology_number("cache/index3/shared_cpu_list") << 12 | topology_number("topology/thread_siblings_list");
    PMPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, place, MPI_INFO_NULL, &ranks);
    return ranks;
}

/* Launches take the fullest nodes in turn. */
static int is_chosen(MPI_Comm ranks, int fullest, int launch)
{
    int is_first = !seat && seat_count == fullest, nodes, number;
    PMPI_Allreduce(&is_first, &nodes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    PMPI_Scan(&is_first, &number, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    int chosen = is_first && number - 1 == launch % nodes;
    PMPI_Bcast(&chosen, 1, MPI_INT, 0, ranks);
    return chosen;
}

/* An MPI window would have to be freed by all ranks together. */
static void share_memory(MPI_Comm ranks)
{
    char path[] = "/dev/shm/mpiperf-tokens-XXXXXX";
    size_t bytes = sizeof(SharedNode) + seat_count * sizeof(Seat);
    int file = seat ? -1 : mkstemp(path), error = seat || file < 0 ? 0 : posix_fallocate(file, 0, bytes);
    PMPI_Bcast(path, sizeof path, MPI_CHAR, 0, ranks);
    if (seat) file = open(path, O_RDWR);
    void *memory = file < 0 || error ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    error = error ?: errno;
    PMPI_Barrier(ranks);
    if (!seat) unlink(path);
    if (memory == MAP_FAILED) process_fail("could not share memory in /dev/shm with its node's ranks: %s.", strerror(error));
    close(file);
    node = memory;
}

/* Collective. The settings are the launch's number, a seed, and when there are tokens: from so many
   milliseconds after MPI_Init, until so many after loading. */
void start_tokens(const char *settings, Moment loaded)
{
    int launch, fullest;
    long long seed, from_ms, until_ms;
    if (sscanf(settings, "%d %lld %lld %lld", &launch, &seed, &from_ms, &until_ms) != 4) return;
    slots_seed = seed, from_ns = now_ns() + from_ms * 1000000, until_ns = loaded.ns + until_ms * 1000000;
    Moment now = moment();
    ns_per_tick = (double)(now.ns - loaded.ns) / (now.ticks - loaded.ticks);

    MPI_Comm ranks = neighbours_in_order();
    PMPI_Comm_rank(ranks, &seat), PMPI_Comm_size(ranks, &seat_count);
    PMPI_Allreduce(&seat_count, &fullest, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    for (int parts = 1; parts <= 4; parts *= 2)
        if (fullest > parts) ranks_at_level[level_count++] = (fullest + parts - 1) / parts;
    ranks_at_level[level_count++] = 1;

    if (is_chosen(ranks, fullest, launch) && fullest > 1) share_memory(ranks), start_traffic(), has_tokens = 1;
    PMPI_Comm_free(&ranks);
}

void end_tokens(void)
{
    if (has_tokens && has_begun) count_touched_pages();
    leave_slot();
    has_tokens = 0;
}

void put_tokens(Json *json)
{
    if (!node) return;
    put(json, "\"tokens\":{\"levels\":[");
    for (int level = 0; level < level_count; level++) put_number(json, ranks_at_level[level]);
    put_closing(json, "],");
    PUT_FIELD(json, "run_ticks", totals.run_ticks), PUT_FIELD(json, "touched_bytes", totals.touched_bytes);
    PUT_FIELD(json, "calls", totals.calls), PUT_FIELD(json, "side_calls", totals.side_calls);
    PUT_FIELD(json, "side_bytes", totals.side_bytes);
    PUT_FIELD(json, "slots", node->stage / STAGES), PUT_FIELD(json, "timeouts", node->timeouts);
    put_traffic(json);
    put_closing(json, "},");
}
