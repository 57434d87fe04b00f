/* Preloaded beside TAU, Score-P or CrayPat, this passes every region on to that tool's own region
   interface. It looks the functions up by name, so it needs no tool's headers, and does nothing in
   a process that lacks the tool. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The reader of Score-P's profiles knows our regions by this file name. */
#define OWNER "mpiperf"

static void (*tau_start)(const char *name);
static void (*tau_stop)(const char *name);
static void (*scorep_begin)(const char *name, uint32_t type, const char *file, uint32_t line);
static void (*scorep_end)(const char *name);
static int (*pat_begin)(int id, const char *label);
static int (*pat_end)(int id);

__attribute__((constructor)) static void look_up(void)
{
    const char *tool = getenv("MPIPERF_REGIONS_TO");
    if (!tool) return;
    if (strcmp(tool, "tau") == 0) {
        tau_start = dlsym(RTLD_DEFAULT, "Tau_start");
        tau_stop = dlsym(RTLD_DEFAULT, "Tau_stop");
    } else if (strcmp(tool, "scorep") == 0) {
        scorep_begin = dlsym(RTLD_DEFAULT, "SCOREP_User_RegionByNameBegin");
        scorep_end = dlsym(RTLD_DEFAULT, "SCOREP_User_RegionByNameEnd");
    } else if (strcmp(tool, "craypat") == 0) {
        pat_begin = dlsym(RTLD_DEFAULT, "PAT_region_begin");
        pat_end = dlsym(RTLD_DEFAULT, "PAT_region_end");
    }
}

__attribute__((visibility("default")))
void mpiperf_on_region(int region, const char *name, int entering)
{
    if (tau_start && tau_stop) {
        if (entering) tau_start(name);
        else tau_stop(name);
    } else if (scorep_begin && scorep_end) {
        if (entering) scorep_begin(name, 0, OWNER, 0);
        else scorep_end(name);
    } else if (pat_begin && pat_end) {
        /* CrayPat's numbers begin at 1. */
        if (entering) pat_begin(region + 1, name);
        else pat_end(region + 1);
    }
}
