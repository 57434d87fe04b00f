/* The sampler's one lock, and its protection against a bad address.

   Hand-written assembly, as in OpenBLAS, often describes its frames wrongly, and an unwinder then
   follows garbage. That must not end the program. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#include "sampler.h"

#define SPINNING_NS 100000
#define PATIENCE_NS 50000000 /* without the lock, a wrapped call's time would go to a later one */

/* An address past the end of a mapped file raises the second. */
enum { FAULTS = 2 };
static const int faults[FAULTS] = {SIGSEGV, SIGBUS};

static int is_locked;
static sigjmp_buf escape;
static volatile pthread_t reading;
static struct sigaction programs_actions[FAULTS];

/* Its holder may have lost its core, even to the caller, so nobody waits for it without a limit. */
static int lock(int64_t patience_ns)
{
    for (int64_t began = 0; __atomic_exchange_n(&is_locked, 1, __ATOMIC_ACQUIRE);) {
        if (!began) began = now_ns();
        if (now_ns() - began > patience_ns) return 0;
        if (now_ns() - began > SPINNING_NS) syscall(SYS_sched_yield);
    }
    return 1;
}

static void unlock(void) { __atomic_store_n(&is_locked, 0, __ATOMIC_RELEASE); }

static void all_but_faults(sigset_t *signals)
{
    memset(signals, 0xff, sizeof *signals); /* sigfillset leaves out the signal that cancels a thread */
    for (int at = 0; at < FAULTS; at++) sigdelset(signals, faults[at]);
}

static void set_mask(const sigset_t *mask, sigset_t *earlier)
{
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, mask, earlier, _NSIG / 8);
}

/* One of the program's handlers could otherwise jump away while the lock is held. */
static int lock_outside_handler(sigset_t *earlier)
{
    sigset_t blocked;
    all_but_faults(&blocked);
    set_mask(&blocked, earlier);
    if (lock(PATIENCE_NS)) return 1;
    set_mask(earlier, NULL);
    return 0;
}

static void unlock_outside_handler(const sigset_t *earlier)
{
    unlock();
    set_mask(earlier, NULL);
}

/* The C library's own, which neither our wrapper nor a sanitiser's sees. */
extern int __sigaction(int, const struct sigaction *, struct sigaction *);
static int set_action(int number, const struct sigaction *action, struct sigaction *earlier)
{
    return __sigaction(number, action, earlier);
}

/* Another thread's fault comes again, and again, until the program's own action is back. */
static void on_fault(UNUSED int number)
{
    if (pthread_equal(reading, pthread_self())) siglongjmp(escape, 1);
}

/* Returns whether the reader ended without a fault. */
static int survives(void (*reader)(void *), void *data)
{
    static struct sigaction meanwhile;
    struct sigaction ours = {.sa_handler = on_fault, .sa_flags = SA_NODEFER | SA_ONSTACK};
    volatile int has_ended = 0;
    for (int at = 0; at < FAULTS; at++) set_action(faults[at], &ours, &programs_actions[at]);
    if (!sigsetjmp(escape, 0)) {
        reading = pthread_self();
        reader(data);
        has_ended = 1;
    }
    reading = 0;
    for (int at = 0; at < FAULTS; at++) {
        set_action(faults[at], &programs_actions[at], &meanwhile);
        if (meanwhile.sa_handler != on_fault) set_action(faults[at], &meanwhile, NULL);
    }
    return has_ended;
}

/* In a child, which may have been forked while another thread was reading. */
static void drop_guard(void)
{
    struct sigaction current;
    for (int at = 0; at < FAULTS; at++) {
        set_action(faults[at], NULL, &current);
        if (current.sa_handler == on_fault) set_action(faults[at], &programs_actions[at], NULL);
    }
}

/* A program that asks what its action is must not be told ours, which it might put back later. */
static void hide_guard(int number, struct sigaction *told)
{
    for (int at = 0; at < FAULTS; at++)
        if (number == faults[at] && told->sa_handler == on_fault) *told = programs_actions[at];
}
