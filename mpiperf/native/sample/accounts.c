/* The sharing out of a thread's time among samples, wrapped calls and waits.

   Clocks say exactly how long the thread spent in wrapped calls, on a core outside them, and off
   its core. Samples say only where the time on a core went. */
#include <sys/resource.h>

#include "sampler.h"

#define READING_GAP_NS 500000 /* reading the CPU clock is a system call, too costly for every wrapped call */
#define LEAST_SWITCH_NS 5000
#define LEAST_OWED_NS 2000000
#define LATELY_NS 100000000
#define SAMPLES_TO_CATCH_UP 8

/* Whether the thread has given up its core of its own accord since it last asked. */
static int has_waited(Thread *thread)
{
    struct rusage usage;
    long earlier = thread->switches;
    if (!getrusage(RUSAGE_THREAD, &usage)) thread->switches = usage.ru_nvcsw;
    return thread->switches != earlier;
}

/* The clocks are read on both sides of a long call, so its CPU time is not taken for computing. */
static void read_clocks(Thread *thread, int64_t now)
{
    int64_t wall_ns = now - thread->wall_ns, cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread->cpu_ns;
    int64_t outside_ns = wall_ns - thread->timed_ns, busy_ns = larger(0, smaller(cpu_ns, outside_ns));
    thread->wall_ns = now, thread->cpu_ns += cpu_ns, thread->timed_ns = 0;
    thread->unsampled_ns += busy_ns;
    if (!thread->is_main) return;
    if (wall_ns - cpu_ns > LEAST_SWITCH_NS && has_waited(thread)) thread->waited_ns += outside_ns - busy_ns;
    else thread->preempted_ns += outside_ns - busy_ns;
}

static void charge_state(Thread *thread, int node, const char *name, State state, int64_t *ns)
{
    charge_stay(thread, with_state(node, name, state), *ns, thread->wall_ns - *ns, thread->wall_ns);
    *ns = 0;
}

/* A thread loses its core at a tick, and so where it was last sampled.

   `node` is where it was both before and after a wait. It may have waited somewhere else in between,
   so stacks.py moves those waits. One during which other threads ran was a wait for them. */
static void charge_off_core(Thread *thread, int node, int64_t least_ns)
{
    static int64_t earlier_others_ns;
    if (!thread->is_main) return;
    if (thread->preempted_ns > least_ns)
        charge_state(thread, thread->sampled_node, "(blocked)", BLOCKED, &thread->preempted_ns);
    int64_t others_ns = threads->next ? clock_ns(CLOCK_PROCESS_CPUTIME_ID) - thread->cpu_ns : 0;
    if (thread->waited_ns > least_ns && others_ns - earlier_others_ns > thread->waited_ns / 4)
        charge_state(thread, node, "(waiting for threads)", AWAITS_THREADS, &thread->waited_ns);
    if (thread->waited_ns > least_ns) charge_state(thread, node, "(untimed wait)", BLOCKED, &thread->waited_ns);
    if (thread->waited_ns <= 0) earlier_others_ns = others_ns;
}

static int shared_node(const Thread *thread, const Walk *walk)
{
    return walk->shared_depth ? thread->nodes[walk->shared_depth - 1] : root_of(thread);
}

/* The other threads' sampled time, and the same divided among those that shared the work just then.
   A thread that only writes files is seldom sampled, and so is not one of them. */
static int64_t workers_ns, workers_span_ns;

static void charge_worker(Thread *thread, int64_t sampled_ns, int64_t now)
{
    int sharing = 1;
    for (const Thread *other = threads; other; other = other->next)
        sharing += other != thread && other->is_used && !other->is_waiting && now - other->sampled_at_ns < LATELY_NS;
    thread->sampled_at_ns = now;
    workers_ns += sampled_ns, workers_span_ns += sampled_ns / sharing;
}

/* A sample stands for the timer's periods, and not for the CPU time since the last sample, which is
   less just after a wait. Periods are right only on average, so later samples make up the difference.
   An event skips the periods that end in the kernel, so there a shortfall is the kernel's time. */
static void charge_sample(Thread *thread, const Walk *walk, int64_t periods_ns, int64_t now)
{
    int64_t error_ns = thread->event ? smaller(0, thread->behind_ns + 4 * thread->period_ns) : thread->behind_ns;
    read_clocks(thread, now);
    int64_t sampled_ns = larger(0, periods_ns + error_ns / SAMPLES_TO_CATCH_UP);
    charge_stay(thread, walk->node, sampled_ns, now, now);
    if (thread->is_main) charge_piece(walk->node, sampled_ns);
    else charge_worker(thread, sampled_ns, now);
    thread->unsampled_ns -= sampled_ns;
    if (thread->event && thread->unsampled_ns > thread->period_ns / 2)
        charge_state(thread, shared_node(thread, walk), "(Linux kernel)", IN_KERNEL, &thread->unsampled_ns);
    thread->behind_ns = thread->unsampled_ns;
    charge_off_core(thread, shared_node(thread, walk), LEAST_OWED_NS);
    thread->sampled_node = walk->node;
}

static __attribute__((noinline)) int64_t begin_timed_call(void)
{
    int64_t now = now_ns();
    if (now - self->wall_ns < READING_GAP_NS) return now;
    read_clocks(self, now);
    return now_ns();
}

/* A call's stack is looked at only when it brings the time that is owed up to a random amount. */
static __attribute__((noinline)) void add_timed_call(const char *call, State state, int64_t begin_ns, int64_t end_ns)
{
    Thread *thread = self;
    sigset_t earlier;
    int error = errno;
    thread->timed_ns += end_ns - begin_ns;
    thread->owed_ns[state] += end_ns - begin_ns;
    if (end_ns - thread->wall_ns >= READING_GAP_NS) read_clocks(thread, end_ns);
    if (state == ASLEEP && thread->is_main) note_sleep(begin_ns, end_ns);
    if (thread->owed_ns[state] < thread->due_ns[state]) return;
    if (lock_outside_handler(&earlier)) {
        Walk walk = walk_stack(thread, 0);
        charge_stay(thread, with_state(walk.node, call, state), thread->owed_ns[state], begin_ns, end_ns);
        thread->owed_ns[state] = 0;
        charge_off_core(thread, shared_node(thread, &walk), LEAST_OWED_NS);
        if (state == ASLEEP) choose_source(thread, end_ns); /* no tick may ever find it awake */
        unlock_outside_handler(&earlier);
    }
    int64_t usual_ns = LEAST_OWED_NS + MOST_COST * thread->cost_ns;
    thread->due_ns[state] = thread->owed_ns[state] + mixed(++thread->random) % (2 * usual_ns);
    errno = error;
}

/* A brief thread gets one whole sample or none, so what is left over passes to the next thread.
   More than chance would leave means that the thread blocked the signal, or lost its timer. */
static void charge_rest(Thread *thread)
{
    read_clocks(thread, now_ns());
    int is_lost = thread->unsampled_ns > SAMPLES_TO_CATCH_UP * thread->period_ns;
    if (is_lost || (thread->is_main && thread->unsampled_ns > 0)) {
        int node = thread->depth && !is_lost ? thread->nodes[thread->depth - 1] : root_of(thread);
        charge(node, thread->unsampled_ns, thread->wall_ns);
        thread->unsampled_ns = thread->behind_ns = 0;
    }
    charge_off_core(thread, root_of(thread), 0);
}
