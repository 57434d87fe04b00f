"""A loop's LLVM IR, from numba. Only a launch that finds no code in the cache imports this."""

from collections import namedtuple
from collections.abc import Callable, Collection
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core.registry import CPUDispatcher

from .arguments import Array, Group, Kind


def dispatcher(body: Callable[..., Any], fastmath: Collection[str]) -> Any:
    """Without numba's run-time library, or the wrappers for Python: a later launch has neither."""
    bare = {"nopython": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    # Not `njit`, which NUMBA_DISABLE_JIT turns off.
    return CPUDispatcher(
        body, targetoptions={**bare, "fastmath": set(fastmath), "error_model": "numpy"}
    )


def entry_point(loop: Any, kind: Kind, words: int) -> str:
    """`i32 f(words)` calls the loop as numba optimised it, and returns 0 unless that raised."""
    signature = tuple(_type(kind))
    loop.compile(signature)
    result, name = loop.overloads[signature], loop.py_func.__qualname__
    if result.signature.return_type != numba.none:
        raise TypeError(f"{name} returns a value: let it write that into an array")
    if result.library.has_dynamic_globals:
        raise TypeError(f"{name} holds the address of a global: pass that as an argument")

    text, symbol = loop.inspect_llvm(signature), result.fndesc.mangled_name
    module = binding.parse_assembly(text)
    # The first two parameters are places for the result and for an exception.
    result_at, fault_at, *types = (str(one.type) for one in module.get_function(symbol).arguments)
    if len(types) != words:
        raise TypeError(f"numba {numba.__version__} passes {name}'s arguments in an unknown way")

    # Pointers are spelt with their types, which old LLVMs need and new ones ignore.
    lines = ["define i32 @f(i64* %words) {", "%result = alloca i64", "%fault = alloca i64"]
    lines += [
        f"%r = bitcast i64* %result to {result_at}",
        f"%e = bitcast i64* %fault to {fault_at}",
    ]
    passed = [f"{result_at} %r", f"{fault_at} %e"]
    for n, type_ in enumerate(types):
        pointer = type_ if type_ == "ptr" else f"{type_}*"
        lines.append(f"%word{n} = getelementptr i64, i64* %words, i64 {n}")
        lines.append(f"%at{n} = bitcast i64* %word{n} to {pointer}")
        lines.append(f"%value{n} = load {type_}, {pointer} %at{n}, align 1")
        passed.append(f"{type_} %value{n}")
    lines.append(f'%status = call i32 @"{symbol}"({", ".join(passed)})')
    return "\n".join([text, *lines, "ret i32 %status", "}"])


def _type(kind: Kind) -> Any:
    if isinstance(kind, Group):
        named = namedtuple("Fields", kind.fields) if kind.fields else None
        return numba.types.BaseTuple.from_types([_type(member) for member in kind.members], named)
    element = numba.from_dtype(np.dtype(kind.dtype))
    if isinstance(kind, Array):
        fixed = not kind.is_writable
        return numba.types.Array(
            element, kind.dimensions, kind.layout, fixed, aligned=kind.is_aligned
        )
    return element
