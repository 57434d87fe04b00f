/* A springboard from which the supervisor starts its rank; a part of cmarks.c.

   Linux counts in a process's peak memory that of the process which it was forked from. So the
   supervisor starts `sh COMMAND` with this library preloaded; and that small process, before its
   own main, forks the command and leaves it to the supervisor, which adopts orphans.
   supervisor/child.py reads the two reports.

   It must be a plain fork: Nsight Compute does not see a clone, and then hangs in the rank. */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>

#include "clock.h"
#include "records.h"
static void send_report(int report, int64_t pid, int64_t error)
{
    SpawnReport words = {pid, error, now_ns()};
    if (write(report, &words, sizeof words) != sizeof words) _exit(127);
}

static void become_rank(char **argv, int report, pid_t supervisor)
{
    /* The supervisor stops writing once `sh` is gone, whose death must not be the rank's. */
    char nothing;
    while (read(report, &nothing, 1) < 0 && errno == EINTR) {}
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    errno = ECHILD;
    if (getppid() == supervisor) {
        send_report(report, getpid(), 0);
        execvp(argv[0], argv);
    }
    send_report(report, 0, errno);
    _exit(127);
}

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void spring(UNUSED int count, char **argv)
{
    const char *asked = getenv("MPIPERF_SPRING");
    int supervisor, report, library, preload;
    if (!asked || sscanf(asked, "%d %d %d:%n", &supervisor, &report, &library, &preload) != 3)
        return;
    if (asked[preload]) setenv("LD_PRELOAD", asked + preload, 1);
    else unsetenv("LD_PRELOAD");
    unsetenv("MPIPERF_SPRING");
    close(library);
    fcntl(report, F_SETFD, FD_CLOEXEC);

    pid_t rank = fork();
    if (!rank) become_rank(argv + 1, report, supervisor);
    if (rank < 0) send_report(report, 0, errno);
    _exit(0);
}
