/* An array of a `_c` call, as the ints that the plain call takes.

   It is freed when the call returns, even a non-blocking one. That suits MPICH and its kin alone,
   whose plain calls copy such arrays. */
#include <stdlib.h>

#include "payload.h"

#define SHORT_ARRAY 64

typedef struct { int fits, *values, room[SHORT_ARRAY]; } Narrow;

static inline void narrow(Narrow *array, const void *wide, int length)
{
    array->values = length > SHORT_ARRAY ? malloc(length * sizeof(int)) : array->room;
    array->fits = array->values && (wide || !length); /* MPI itself reports a null array */
    for (int i = 0; array->fits && i < length; i++) {
        int64_t value = ((const int64_t *)wide)[i];
        array->values[i] = (int)value;
        array->fits = value == array->values[i];
    }
    /* A tool may read an array that MPI ignores. */
    for (int i = length; i < SHORT_ARRAY; i++) array->room[i] = 0;
}

static inline void release(Narrow *array)
{
    if (array->values != array->room) free(array->values);
}

#define NARROW(name, wide, length)                                    \
    _Static_assert(sizeof *wide == sizeof(int64_t), "a 64-bit MPI"); \
    __attribute__((cleanup(release))) Narrow name;                    \
    narrow(&name, wide, length)
