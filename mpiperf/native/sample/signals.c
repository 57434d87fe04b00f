/* Keep the sampler's signal out of the program's sight, and off its stacks, which may be small. */
#include <dlfcn.h>
#include <sys/syscall.h>

#include "sampler.h"

#define SIGNAL_STACK_BYTES (256 << 10)
#define ENOUGH_BYTES (32 << 10)

static int is_signal_taken;
static __typeof__(&sigaction) next_sigaction;
static __typeof__(&signal) next_signal;
static __typeof__(&sigprocmask) next_sigprocmask, next_pthread_sigmask;

static void find_signal_calls(void)
{
    next_sigprocmask = dlsym(RTLD_NEXT, "sigprocmask"), next_pthread_sigmask = dlsym(RTLD_NEXT, "pthread_sigmask");
    next_signal = dlsym(RTLD_NEXT, "signal"), next_sigaction = dlsym(RTLD_NEXT, "sigaction");
}

static void claim_signal(void)
{
    struct sigaction ours = {.sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK}, earlier;
    all_but_faults(&ours.sa_mask);
    set_action(SAMPLE_SIGNAL, NULL, &earlier);
    is_signal_taken = earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
    if (!is_signal_taken) set_action(SAMPLE_SIGNAL, &ours, NULL);
}

/* A program that wants the signal for itself gets it, and none of ours. */
static void give_up_signal(void)
{
    is_signal_taken = 1;
    stop_all_timers();
}

/* To ignore the signal is no use of it. */
static int may_set(int number, void (*handler)(int))
{
    if (!active || number != SAMPLE_SIGNAL) return 1;
    if (handler != SIG_DFL && handler != SIG_IGN) give_up_signal();
    return is_signal_taken;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    if (!next_sigaction) find_signal_calls();
    int error = next_sigaction(number, action && may_set(number, action->sa_handler) ? action : NULL, earlier);
    if (!error && earlier && earlier->sa_sigaction == on_sample) *earlier = (struct sigaction){0};
    if (!error && earlier) hide_guard(number, earlier);
    return error;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    if (!next_sigaction) find_signal_calls();
    struct sigaction earlier = {.sa_handler = may_set(number, handler) ? next_signal(number, handler) : SIG_DFL};
    hide_guard(number, &earlier);
    return earlier.sa_sigaction == on_sample ? SIG_DFL : earlier.sa_handler;
}

/* Blocked, our signal would wait, and end the next ppoll or sigwait. So it is spared from a mask of
   all signals, which no program means for SIGCONT either. One that singles it out wants it. */
static const sigset_t *spared(int how, const sigset_t *asked, sigset_t *copy)
{
    if (!active || is_signal_taken || !asked || how == SIG_UNBLOCK || !sigismember(asked, SAMPLE_SIGNAL))
        return asked;
    if (!sigismember(asked, SIGCONT) && !sigismember(asked, SIGRTMAX)) return give_up_signal(), asked;
    *copy = *asked;
    sigdelset(copy, SAMPLE_SIGNAL);
    return copy;
}

EXPORT int sigprocmask(int how, const sigset_t *asked, sigset_t *earlier)
{
    sigset_t copy;
    if (!next_sigaction) find_signal_calls();
    return next_sigprocmask(how, spared(how, asked, &copy), earlier);
}

EXPORT int pthread_sigmask(int how, const sigset_t *asked, sigset_t *earlier)
{
    sigset_t copy;
    if (!next_sigaction) find_signal_calls();
    return next_pthread_sigmask(how, spared(how, asked, &copy), earlier);
}

static int has_signal_stack(const Thread *thread)
{
    stack_t current;
    return thread && !syscall(SYS_sigaltstack, NULL, &current) && !(current.ss_flags & SS_DISABLE) &&
           current.ss_sp == thread->signal_stack;
}

/* Its pages cost nothing until they are used. */
static void use_signal_stack(Thread *thread)
{
    stack_t current;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (syscall(SYS_sigaltstack, NULL, &current) || (!(current.ss_flags & SS_DISABLE) && current.ss_size >= ENOUGH_BYTES))
        return;
    if (!thread->signal_stack) thread->signal_stack = mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (thread->signal_stack != MAP_FAILED)
        syscall(SYS_sigaltstack, &(stack_t){thread->signal_stack, 0, SIGNAL_STACK_BYTES}, NULL);
}

static void leave_signal_stack(const Thread *thread)
{
    if (has_signal_stack(thread)) syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

/* Ours is reported as none, and takes the place of one that is too small for a sample. */
EXPORT int sigaltstack(const stack_t *asked, stack_t *earlier)
{
    int was_ours = has_signal_stack(self), error = syscall(SYS_sigaltstack, asked, earlier);
    if (!error && earlier && was_ours) *earlier = (stack_t){.ss_flags = SS_DISABLE};
    if (!error && asked && active && self && !is_signal_taken) use_signal_stack(self);
    return error;
}
