/* The Python line from which a thread called MPI, and the Python functions that a sample is in.

   The thread may not hold the GIL. Only a thread itself changes its frames, so they can be
   read without it; but no public function promises that, so this reads the interpreter's structs. */

/* A signal may find the innermost frame half made, or already freed. The sampler survives that, so neither
   an assertion nor a sanitiser may stop at it, here or in Python's inline functions. */
#define NDEBUG 1
#define MAY_READ_GARBAGE __attribute__((no_sanitize("address", "undefined")))
#define inline inline MAY_READ_GARBAGE
#define Py_BUILD_CORE_MODULE 1
#include <Python.h>
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif
#undef inline

#include "place.h"
#include "python_stack.h"

#if PY_VERSION_HEX >= 0x030d0000
#define INNERMOST(state) (state)->current_frame
#define CODE(frame) _PyFrame_GetCode(frame)
#define INSTRUCTION(frame) (frame)->instr_ptr
#else
#define INNERMOST(state) (state)->cframe->current_frame
#define CODE(frame) (frame)->f_code
#define INSTRUCTION(frame) (frame)->prev_instr
#endif

#pragma GCC visibility push(default)

int mpiperf_python_fits(void) { return Py_Version == PYTHON_RELEASE; }

/* Enough for the sampler, which survives a bad address. */
int mpiperf_python_is_alike(void) { return Py_Version >> 16 == PYTHON_RELEASE >> 16; }

void *mpiperf_python_frame(void *inner, uint64_t *key)
{
    PyThreadState *state = inner ? NULL : PyGILState_GetThisThreadState();
    _PyInterpreterFrame *frame = inner ? ((_PyInterpreterFrame *)inner)->previous
                                 : state ? INNERMOST(state) : NULL;
    while (frame && _PyFrame_IsIncomplete(frame)) frame = frame->previous;
    if (!frame) return NULL;
    /* A freed code object's address is soon used again, so its source is part of the key. */
    PyCodeObject *code = CODE(frame);
    const char *name = PyUnicode_DATA(code->co_filename);
    size_t size = PyUnicode_GET_LENGTH(code->co_filename) * PyUnicode_KIND(code->co_filename);
    uint64_t ending[2] = {0, 0};
    if (size >= sizeof ending) memcpy(ending, name + size - sizeof ending, sizeof ending);
    else memcpy(ending, name, size);
    const uint64_t parts[] = {ending[0], ending[1], (uintptr_t)code->co_qualname,
                              (uint64_t)code->co_firstlineno << 32 | Py_SIZE(code)};
    *key = (uintptr_t)INSTRUCTION(frame);
    for (int i = 0; i < 4; i++) *key = (*key ^ *key >> 32) * 0x9e3779b97f4a7c15 + parts[i];
    return frame;
}

/* PyUnicode_AsUTF8 would allocate, which needs the GIL. A long text loses its start. */
MAY_READ_GARBAGE static void write_utf8(PyObject *text, char *at, size_t room)
{
    const char *end = at + room;
    Py_ssize_t length = PyUnicode_GET_LENGTH(text);
    Py_ssize_t most = (room - 1) / (PyUnicode_IS_ASCII(text) ? 1 : 4);
    for (Py_ssize_t i = length > most ? length - most : 0; i < length; i++) {
        Py_UCS4 letter = PyUnicode_READ_CHAR(text, i);
        int more = (letter >= 0x80) + (letter >= 0x800) + (letter >= 0x10000);
        if (at + more + 1 >= end) break; /* a freed text may only seem to be ASCII */
        *at++ = (more ? 0xff80 >> more : 0) | letter >> 6 * more;
        while (more--) *at++ = 0x80 | (letter >> 6 * more & 0x3f);
    }
    *at = '\0';
}

static char *in_utf8(PyObject *text)
{
    size_t room = 4 * PyUnicode_GET_LENGTH(text) + 1;
    char *bytes = malloc(room);
    if (bytes) write_utf8(text, bytes, room);
    return bytes;
}

Place mpiperf_python_place(void *pointer)
{
    _PyInterpreterFrame *frame = pointer;
    PyCodeObject *code = CODE(frame);
    int line = PyCode_Addr2Line(code, _PyInterpreterFrame_LASTI(frame) * sizeof(_Py_CODEUNIT));
    return (Place){in_utf8(code->co_filename), in_utf8(code->co_qualname), line};
}

/* A sample must run none of Python's code: the supervisor would take a deadlocked rank to be working.
   So Python is asked only until it is known under which key a thread keeps its state. */
static PyThreadState *own_state(void)
{
    static long key = -1;
    if (key >= 0) return pthread_getspecific(key);
    PyThreadState *state = PyGILState_GetThisThreadState();
    for (long tried = 0; state && key < 0 && tried < PTHREAD_KEYS_MAX; tried++)
        if (pthread_getspecific(tried) == state) key = tried;
    return state;
}

MAY_READ_GARBAGE int mpiperf_python_stack(PythonCall *calls, int room)
{
    PyThreadState *state = own_state();
    _PyInterpreterFrame *frame = state ? INNERMOST(state) : NULL;
    int count = 0;
    for (int seen = 0; frame && seen < room; frame = frame->previous, seen++) {
        PyCodeObject *code = _PyFrame_IsIncomplete(frame) ? NULL : CODE(frame);
        if (!code || !PyCode_Check(code)) continue;
        uint64_t key = (uintptr_t)code->co_qualname * 0x9e3779b97f4a7c15 + (uintptr_t)code->co_filename;
        key = key * 0x9e3779b97f4a7c15 + ((uint64_t)code->co_firstlineno << 32 | Py_SIZE(code));
        calls[count++] = (PythonCall){key | UINT64_C(1) << 63, code};
    }
    return count;
}

MAY_READ_GARBAGE void mpiperf_python_names(const void *pointer, char *file, char *name, size_t room)
{
    const PyCodeObject *code = pointer;
    write_utf8(code->co_filename, file, room), write_utf8(code->co_qualname, name, room);
}

#pragma GCC visibility pop
