/* A tool around the whole job that follows processes as Nsight Compute does: it adds itself to the
   preloads of what is spawned, and learns of a new process by fork. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t known;

static void meet(void) { known = getpid(); }

__attribute__((constructor)) static void begin(void)
{
    meet();
    pthread_atfork(NULL, NULL, meet);
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    __typeof__(posix_spawn) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "posix_spawn");
    for (char **entry = (char **)env; *entry; entry++)
        if (!strncmp(*entry, "LD_PRELOAD=", 11) &&
            asprintf(entry, "%s:%s", *entry, getenv("FOLLOWER")) < 0)
            abort();
    return real(pid, path, actions, attributes, argv, env);
}

int execvp(const char *file, char *const argv[])
{
    __typeof__(execvp) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "execvp");
    dprintf(1, "%s %s\n", known == getpid() ? "followed" : "lost", file);
    return real(file, argv);
}
