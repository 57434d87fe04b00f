"""The three libraries, and the source of their wrappers."""

from collections.abc import Collection, Iterator, Sequence

from ...native.build import Library
from . import calls
from .calls import CallKind, Routed

_SHORT_WORDS = 8
_JUMPS = ("-foptimize-sibling-calls", "-fno-plt", "-fno-semantic-interposition")
_FORTRAN = ("_", "_f08_", "_f08ts_")


def _sync_point_source(declared: Collection[str]) -> str:
    lines: list[str] = []
    for number, call in enumerate(calls.sync_points()):
        names = [f"a_{name}" for name in call.parameters]
        # The count of a reduction is mostly fixed by its site; that of a broadcast often is not.
        reduces = {"op", "count"} <= set(call.parameters)
        in_c = "(MPI_Comm)a_comm", "(int)a_count" if reduces else "0"
        spellings = [("PLAIN", call.name, names, *in_c)]
        if f"{call.name}_c" in declared:
            spellings.append(("OUTER", f"{call.name}_c", names, *in_c))
        in_fortran = [*names, "a_error"], "FORTRAN_COMM(a_comm)", "0"
        spellings += [("OUTER", call.name.lower() + end, *in_fortran) for end in _FORTRAN]
        for form, symbol, words, comm, detail in spellings:
            head = _head(len(lines), symbol, words)
            lines.append(f"{form}_SYNC_POINT({head}, {comm}, {number}, {detail})")
    for number, call in enumerate(calls.passages(), len(calls.sync_points())):
        names = [f"a_{name}" for name in call.parameters]
        forms = {name: names for name in (call.name, f"{call.name}_c") if name in declared}
        forms |= {call.name.lower() + end: [*names, "a_error"] for end in _FORTRAN}
        for symbol, words in forms.items():
            lines.append(f"PASSAGE({_head(len(lines), symbol, words)}, {number})")
    return "\n".join(lines)


def _head(number: int, symbol: str, words: Sequence[str]) -> str:
    parameters, arguments = ", ".join(f"Word {word}" for word in words), ", ".join(words)
    return f'{number}, "{symbol}", ({parameters}), ({arguments})'


def _symbols(declared: Collection[str]) -> Iterator[tuple[str, int, Routed, bool]]:
    """Each spelling of each call: its symbol, the call's number, the call, and if it is Fortran."""
    for number, call in enumerate(calls.routed(declared)):
        for symbol in (call.name, f"{call.name}_c"):
            if symbol in declared:
                yield symbol, number, call, False
        if call.kind != CallKind.OBJECT:
            yield from ((call.name.lower() + end, number, call, True) for end in _FORTRAN)


def _form(call: Routed) -> str:
    """As switch.h has them. Fortran adds an argument for the error."""
    return "SHORT" if call.arguments + 1 <= _SHORT_WORDS else "LONG"


def _front_source(declared: Collection[str]) -> str:
    symbols, names = list(_symbols(declared)), [call.name for call in calls.routed(declared)]
    rows = (
        f'{{"{symbol}", {number}, {call.kind.name}, {is_fortran:d}, '
        f"{call.begins}, {call.completes}, {call.how_many}, 0, 0, 0}},"
        for symbol, number, call, is_fortran in symbols
    )
    return "\n".join(
        [
            f"const int call_count = {len(names)}, symbol_count = {len(symbols)};",
            *("const char *const call_names[] = {", *(f'"{name}",' for name in names), "};"),
            *("Symbol symbols[] = {", *rows, "{0}};"),  # the last is for measuring our own cost
            *(f'OUTER({at}, "{one[0]}", {_form(one[2])})' for at, one in enumerate(symbols)),
        ]
    )


def _behind_source(declared: Collection[str]) -> str:
    return "\n".join(
        f'INNER({number}, "{symbol}", {_form(call)})'
        for number, (symbol, _, call, is_fortran) in enumerate(_symbols(declared))
        if not is_fortran and call.kind in (CallKind.MOVE, CallKind.OBJECT)
    )


SYNC_POINTS = Library("sync-points", ("process.c", "switch/sync_points.c"), _sync_point_source)
FRONT = Library("front", ("process.c", "switch/route.c", "switch/slots.c"), _front_source, _JUMPS)
BEHIND = Library("behind", ("switch/behind.c",), _behind_source, _JUMPS)
