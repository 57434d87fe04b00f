"""C source from the table of calls.

`declared` holds the names in the library's mpi.h. Nothing else is defined, as programs test for
a newer call by looking for its symbol.
"""

import re
from collections.abc import Callable, Collection, Iterator

from .calls import CALLS, LARGE_TYPES, TYPES, Call

_ARRAYS = ("sendcounts", "recvcounts", "senddispls", "recvdispls")
_FROM_FORTRAN = {
    "int": "*(MPI_Fint *){}",
    "MPI_Count": "*(MPI_Count *){}",
    "const int *": "COUNTS((MPI_Fint *){})",
    "const MPI_Count *": "COUNTS((MPI_Count *){})",
    "MPI_Datatype": "PMPI_Type_f2c(*(MPI_Fint *){})",
    "const MPI_Datatype *": "FORTRAN_TYPES({})",
    "MPI_Comm": "PMPI_Comm_f2c(*(MPI_Fint *){})",
    "MPI_Status *": "from_fortran({}, &(MPI_Status){{0}})",
}
_FROM_C = {
    "const int *": "COUNTS({})",
    "const MPI_Count *": "COUNTS({})",
    "const MPI_Datatype *": "C_TYPES({})",
}


def profiler(declared: Collection[str]) -> str:
    """The wrappers that count calls, for C, mpif.h, `use mpi` and `use mpi_f08`."""
    calls = [call for call in CALLS if call.name in declared]
    names = ", ".join(f'"{call.name}"' for call in calls)
    parts = [
        '#include "payload.h"\n#include "profile.h"',
        f"const char *const call_names[] = {{{names}}};\nconst int call_count = {len(calls)};",
    ]
    for number, call in enumerate(calls):
        parts += [_c_wrapper(call, number, large=False), *_fortran_wrappers(call, number, False)]
        if f"{call.name}_c" in declared:
            parts += [_c_wrapper(call, number, large=True), *_fortran_wrappers(call, number, True)]
    return "\n".join(parts)


def forwarder(declared: Collection[str]) -> str:
    """`_c` calls that become the plain ones whenever their counts fit."""
    calls = [call for call in CALLS if f"{call.name}_c" in declared]
    return "\n".join(['#include "narrow.h"', *map(_forwarding, calls)])


def _type(name: str, large: bool) -> str:
    return LARGE_TYPES.get(name, TYPES[name]) if large else TYPES[name]


def _prototype(call: Call, large: bool) -> str:
    parameters = ", ".join(f"{_type(name, large)} {name}" for name in call.parameters)
    return f"EXPORT int {call.name}{'_c' * large}({parameters})"


def _payload(call: Call, spell: Callable[[str], str]) -> str:
    return re.sub(r"\w+", lambda w: spell(w[0]) if w[0] in call.parameters else w[0], call.payload)


def _c_wrapper(call: Call, number: int, large: bool) -> str:
    symbol = call.name + "_c" * large
    payload = _payload(call, lambda name: _FROM_C.get(_type(name, large), "{}").format(name))
    return f"""
{_prototype(call, large)}
{{
    static void *next;
    {"KEEP_STATUS(status);" if "status" in call.payload else ""}
    Thread *thread = enter(&next, "{symbol}");
    int error = ((__typeof__(&{symbol}))next)({", ".join(call.parameters)});
    if (stop(thread)) count_call(thread, {number}, error ? 0 : {payload});
    return error;
}}"""


def _fortran_wrappers(call: Call, number: int, large: bool) -> Iterator[str]:
    """Fortran passes everything by reference, so one body serves every spelling of a call."""
    stem = call.name.lower()
    arguments = [*call.parameters, "error", *(["length"] if "text" in call.parameters else [])]
    # A string's hidden length is an integer, which passes through a pointer's register unharmed.
    parameters = ", ".join(f"void *{name}" for name in arguments)
    passed, body = ", ".join(arguments), f"fortran_{stem}{'_large' * large}"
    payload = _payload(call, lambda name: _FROM_FORTRAN[_type(name, large)].format(name))
    yield f"""
static __attribute__((noinline)) void {body}({parameters}, void **next, const char *symbol)
{{
    MPI_Fint optional;
    if (!error) error = &optional;
    {"KEEP_FORTRAN_STATUS(status);" if "status" in call.payload else ""}
    Thread *thread = enter(next, symbol);
    ((void (*)({parameters}))*next)({passed});
    if (stop(thread)) count_call(thread, {number}, *(MPI_Fint *)error ? 0 : {payload});
}}"""

    # MPICH's mpi_f08 takes a buffer as a descriptor, and then ends the name in "ts".
    has_buffer = any("void" in TYPES[name] for name in call.parameters)
    suffixes = [f"_f08{ts}{'_large' * large}_" for ts in ("", "ts")[: 1 + has_buffer]]
    if not large:
        suffixes += ["_", "_cptr_"] if "Win_allocate" in call.name else ["_"]
    for symbol in (stem + suffix for suffix in suffixes):
        yield f"""EXPORT void {symbol}({parameters})
{{ static void *next; {body}({passed}, &next, "{symbol}"); }}"""
    if not large:
        yield f"FORTRAN_ALIASES({stem}, {stem.upper()})"


def _forwarding(call: Call) -> str:
    wide = [name for name in call.parameters if name in LARGE_TYPES]
    arrays = [name for name in wide if name in _ARRAYS]
    fits = [f"{name}_32.fits" if name in arrays else f"{name} == (int){name}" for name in wide]
    narrow = [f"{name}_32.values" if name in arrays else name for name in call.parameters]
    return f"""
{_prototype(call, large=True)}
{{
    {" ".join(f"NARROW({name}_32, {name}, {call.lengths[name]});" for name in arrays)}
    if ({" && ".join(fits)}) return {call.name}({", ".join(narrow)});
    return P{call.name}_c({", ".join(call.parameters)});
}}"""
