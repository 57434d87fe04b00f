/* What the library in front of a tool shares with the one behind it. */
#ifndef MPIPERF_SWITCH_H
#define MPIPERF_SWITCH_H

#include "preload.h"

/* Passing on too many words is harmless, so two forms serve all calls. None has more than 14. */
#define SHORT_WORDS a, b, c, d, e, f, g, h
#define LONG_WORDS SHORT_WORDS, i, j, k, l, m, n
#define SHORT_PARAMETERS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h
#define LONG_PARAMETERS SHORT_PARAMETERS, Word i, Word j, Word k, Word l, Word m, Word n
typedef Word SHORT_Function(SHORT_PARAMETERS);
typedef Word LONG_Function(LONG_PARAMETERS);

/* A wrapper leaves its symbol's number here, and jumps on with the arguments where they are. */
EXPORT extern __thread int mpiperf_called __attribute__((tls_model("initial-exec")));
EXPORT SHORT_Function mpiperf_inner_SHORT;
EXPORT LONG_Function mpiperf_inner_LONG;

#define FORWARDER(name, number, form, to) \
    Word name(form##_PARAMETERS) { mpiperf_called = number; return to##_##form(form##_WORDS); }
#define FORWARD(name, number, symbol, form, to) \
    EXPORT form##_Function name __asm__(symbol); FORWARDER(name, number, form, to)

/* The definition of a symbol behind all tools. */
EXPORT void *mpiperf_behind(const char *symbol);

#endif
