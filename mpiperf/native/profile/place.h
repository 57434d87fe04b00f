/* What sites.c asks of lines.c, which is a library of its own since it needs Python's headers. */
#ifndef MPIPERF_PLACE_H
#define MPIPERF_PLACE_H

#include <stdint.h>

/* A file, a function and a line. Compiled code has its object's path, no function, and the
   address in that object, from which names.py finds the rest. */
typedef struct { char *file, *function; int64_t number; } Place;

/* The calling thread's innermost Python frame, or the one that called `inner`; NULL at the end.
   `key` tells its present instruction from all others. */
typedef void *PythonFrame(void *inner, uint64_t *key);
typedef Place PythonPlace(void *frame);

#endif
