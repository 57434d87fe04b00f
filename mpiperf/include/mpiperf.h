/* mpiperf's step and region marks, for C and C++.

       for (int i = 0; i < steps; i++) {
           mpiperf_step();
           mpiperf_begin("halo");  exchange();  mpiperf_end("halo");
       }
       mpiperf_end_steps();

   There is no library to link (before glibc 2.34, add -ldl), and this file may be copied into
   your sources. Outside mpiperf the marks do nothing. */
#ifndef MPIPERF_H
#define MPIPERF_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names that end in an underscore are private. */
typedef void mpiperf_marker_(int mark, const char *name, size_t length);

static void mpiperf_idle_(int mark, const char *name, size_t length)
{
    (void)mark, (void)name, (void)length;
}

static mpiperf_marker_ *mpiperf_connect_(void)
{
    mpiperf_marker_ *marker = mpiperf_idle_;
    const char *path = getenv("MPIPERF_MARKS");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    void *symbol = library ? dlsym(library, "mpiperf_mark_1") : NULL;
    if (symbol) memcpy(&marker, &symbol, sizeof marker);
    else if (path && getenv("MPIPERF_RECORD")) fprintf(stderr, "mpiperf: %s\n", dlerror());
    return marker;
}

static __inline__ void mpiperf_mark_(int mark, const char *name)
{
    /* Threads that race here all store the same value. */
    static mpiperf_marker_ *volatile marker;
    if (!marker) marker = mpiperf_connect_();
    if (marker != mpiperf_idle_) marker(mark, name, name ? strlen(name) : 0);
}

/* Begin a step, and end the one before. All ranks must step alike. */
static __inline__ void mpiperf_step(void) { mpiperf_mark_(0, NULL); }

/* End the last step. All ranks call it after the loop, however they have left that. */
static __inline__ void mpiperf_end_steps(void) { mpiperf_mark_(1, NULL); }

/* Time a kernel. Regions nest, and must end in the reverse order of their beginning. */
static __inline__ void mpiperf_begin(const char *name) { mpiperf_mark_(2, name); }
static __inline__ void mpiperf_end(const char *name) { mpiperf_mark_(3, name); }

#ifdef __cplusplus
}
#endif

#endif
