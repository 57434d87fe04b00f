/* What a signal may find while Python enters or leaves a function, held for long enough to be sampled.
   A script calls these through ctypes.PyDLL, which keeps the GIL. */
#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#if PY_VERSION_HEX >= 0x030d0000
#define INNERMOST PyThreadState_Get()->current_frame
#else
#define INNERMOST PyThreadState_Get()->cframe->current_frame
#endif

static void work(void)
{
    for (clock_t until = clock() + CLOCKS_PER_SEC / 5; clock() < until;)
        for (volatile int i = 0; i < 100000; i++) continue;
}

void work_with_frame(void *garbage)
{
    void *frame = INNERMOST;
    INNERMOST = garbage;
    work();
    INNERMOST = frame;
}

/* A freed name's memory may hold anything. This is no longer a text, and only seems to be ASCII. */
void work_with_freed(PyASCIIObject *name)
{
    PyASCIIObject sound = *name;
    name->ob_base.ob_type = &PyBytes_Type;
    name->state.ascii = 1;
    work();
    *name = sound;
}
