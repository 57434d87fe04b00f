// Things that a sampler could disturb: `delicate NAME`. Each exits with 0 if it was left alone.
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <map>
#include <poll.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

// ITIMER_PROF's own clock counts whole ticks, and so strays from the true CPU time on a shared core.
const clockid_t PROFILING_CLOCK = -8;

static double cpu_s(clockid_t clock = CLOCK_PROCESS_CPUTIME_ID)
{
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Long enough for a hundred samples, however busy the machine is.
#define FOR_A_WHILE for (double until = cpu_s() + 0.4; cpu_s() < until;)

extern "C" __attribute__((noinline)) void work(int count)
{
    for (volatile int i = 0; i < count; i = i + 1) {}
}

// By system calls of its own, which no wrapper could try again.
static bool sleeps()
{
    FOR_A_WHILE {
        timespec brief = {0, 1000};
        work(3000);
        if (syscall(SYS_nanosleep, &brief, nullptr) || syscall(SYS_ppoll, nullptr, 0, &brief, nullptr, 8)) return false;
    }
    return !usleep(1000) && !poll(nullptr, 0, 1);
}

static bool reads()
{
    static char sent[1 << 20], taken[1 << 16];
    int ends[2];
    bool is_whole = !pipe(ends);
    std::thread reader([&] {
        for (ssize_t count; (count = read(ends[0], taken, sizeof taken));) is_whole &= count > 0;
    });
    FOR_A_WHILE is_whole &= write(ends[1], sent, sizeof sent) == sizeof sent;
    close(ends[1]);
    reader.join();
    return is_whole;
}

static volatile sig_atomic_t heard;
static sigjmp_buf back;

static bool uses_sigprof()
{
    signal(SIGPROF, [](int) { heard = heard + 1; });
    itimerval often = {{0, 20000}, {0, 20000}};
    setitimer(ITIMER_PROF, &often, nullptr);
    for (double until = cpu_s(PROFILING_CLOCK) + 0.4; cpu_s(PROFILING_CLOCK) < until;) work(10000);
    return heard >= 10 && heard <= 25;
}

static bool uses_sigalrm()
{
    int ends[2];
    char byte;
    signal(SIGALRM, [](int) { siglongjmp(back, 1); });
    ualarm(20000, 0);
    if (pipe(ends) || !sigsetjmp(back, 1)) return read(ends[0], &byte, 1), false;
    FOR_A_WHILE work(10000);
    return true;
}

static bool uses_sigurg()
{
    FOR_A_WHILE work(10000);
    bool was_free = signal(SIGURG, [](int) { heard = heard + 1; }) == SIG_DFL;
    FOR_A_WHILE work(10000);
    raise(SIGURG);
    return was_free && heard == 1;
}

static bool forks()
{
    FOR_A_WHILE {
        int status;
        pid_t child = fork();
        if (!child) work(100000), exit(7);
        if (waitpid(child, &status, 0) != child || WEXITSTATUS(status) != 7) return false;
        work(300000);
    }
    return WEXITSTATUS(system("exit 3")) == 3;
}

static bool loads()
{
    FOR_A_WHILE {
        void *library = dlopen("libresolv.so.2", RTLD_NOW);
        if (!library || dlclose(library) || dlopen("no such library", RTLD_NOW)) return false;
        usleep(1);
        if (!dlerror()) return false;
    }
    return true;
}

static bool throws()
{
    std::atomic<long> thrown{0}, caught{0};
    FOR_A_WHILE {
        std::vector<std::thread> team;
        for (int i = 0; i < 3; i++)
            team.emplace_back([&] {
                for (int n = 0; n < 2000; n++) try {
                    thrown++;
                    throw std::runtime_error("planted");
                } catch (const std::exception &) { caught++; }
            });
        for (auto &thread : team) thread.join();
    }
    return thrown == caught;
}

// It takes a page's faults for its own purposes, as a garbage collector does.
static bool faults()
{
    static char *page = (char *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, [](int) { heard = heard + 1, mprotect(page, 4096, PROT_WRITE); });
    int made = 0;
    std::atomic<bool> is_over{false};
    std::thread other([&] { while (!is_over) work(1000); });
    FOR_A_WHILE mprotect(page, 4096, PROT_NONE), *(volatile char *)page = 1, made++, work(30000);
    is_over = true;
    other.join();
    return heard == made;
}

// The same for SIGBUS, which a page past the end of its file raises.
static bool has_bus_errors()
{
    static int file = memfd_create("empty", 0);
    char *page = (char *)mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, file, 0);
    signal(SIGBUS, [](int) { heard = heard + !ftruncate(file, 4096); });
    int made = 0;
    std::atomic<bool> is_over{false};
    std::thread other([&] { while (!is_over) work(1000); });
    FOR_A_WHILE made += !ftruncate(file, 0), *(volatile char *)page = 1, work(30000);
    is_over = true;
    other.join();
    return heard == made;
}

static bool masks_signals()
{
    sigset_t all, none;
    timespec brief = {0, 1000};
    sigfillset(&all), sigemptyset(&none), sigprocmask(SIG_BLOCK, &all, nullptr);
    FOR_A_WHILE {
        work(3000000);
        if (sigtimedwait(&all, nullptr, &brief) > 0 || ppoll(nullptr, 0, &brief, &none)) return false;
    }
    return true;
}

// A coroutine's stack has no room for a signal's frame. The page below it is out of bounds.
static bool has_small_stacks()
{
    static ucontext_t own, small;
    stack_t found;
    char *pages = (char *)mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages, 4096, PROT_NONE), getcontext(&small);
    small.uc_stack = {pages + 4096, 0, 1024}, small.uc_link = &own;
    FOR_A_WHILE makecontext(&small, [] { work(300000); }, 0), swapcontext(&own, &small), work(300000);
    return !sigaltstack(nullptr, &found) && found.ss_flags == SS_DISABLE;
}

// Its file gets the number that the sampler's descriptor had.
static bool closes_all()
{
    bool is_intact = true;
    std::thread([&] {
        for (int number = 3; number < 1000; number++) close(number);
        int file = open("/dev/null", O_WRONLY);
        for (int number = 700; number < 704; number++) is_intact &= dup2(file, number) == number;
    }).join();
    for (int number = 700; number < 704; number++) is_intact &= write(number, "", 1) == 1;
    return is_intact;
}

#ifdef __x86_64__
// As OpenBLAS's kernels do, it moves the stack pointer, and does not say so.
asm(".text\n.globl misdescribed\n.type misdescribed, @function\nmisdescribed: .cfi_startproc\n"
    "push $0x1230\n mov $1000000, %ecx\n 1: dec %ecx\n jnz 1b\n pop %rax\n ret\n"
    ".cfi_endproc\n.size misdescribed, . - misdescribed");
extern "C" void misdescribed();
#else
static void misdescribed() { work(1000000); }
#endif

extern "C" __attribute__((noinline)) bool runs_assembly()
{
    FOR_A_WHILE misdescribed(), work(100000);
    return true;
}

int main(int, char **words)
{
    std::map<std::string, bool (*)()> trials = {
        {"sleeps", sleeps}, {"reads", reads}, {"sigprof", uses_sigprof}, {"sigalrm", uses_sigalrm},
        {"sigurg", uses_sigurg}, {"forks", forks}, {"loads", loads}, {"throws", throws},
        {"faults", faults}, {"closes", closes_all}, {"assembly", runs_assembly},
        {"masks", masks_signals}, {"stacks", has_small_stacks}, {"bus", has_bus_errors}};
    return !trials.at(words[1])();
}
