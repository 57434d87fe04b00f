/* The library behind a tool. Tools reach MPI by PMPI_X, or by the next definition of MPI_X. */
#include "switch.h"

void *mpiperf_behind(const char *symbol)
{
    void *volatile found = dlsym(RTLD_NEXT, symbol); /* a jump to dlsym would change its "next" */
    return found;
}

#define INNER(number, symbol, form)                                     \
    FORWARD(inner_##number, number, "P" symbol, form, mpiperf_inner)    \
    EXPORT form##_Function next_##number __asm__(symbol) __attribute__((alias("P" symbol)));
