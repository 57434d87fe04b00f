"""Write a function on vectors of complex numbers, and compile it for this processor with LLVM.

A vector's lanes hold the same point of different lines, so no arithmetic crosses lanes.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import binding, ir

from ..processor import CACHE_LINE

_INDEX, _SMALL, _BYTES = ir.IntType(64), ir.IntType(32), ir.IntType(8).as_pointer()
_FUSE = ["contract"]

Index: TypeAlias = int | ir.Value


class Vector(NamedTuple):
    re: ir.Value
    im: ir.Value


class Lines(NamedTuple):
    """Where some lines start, and the bytes from one point to the next, and one line to the next.

    `line_bytes` is None in scratch, where a point is its real lanes and then its imaginary ones.
    """

    start: ir.Value
    point_bytes: int
    line_bytes: int | None


class Assembler:
    """The body of `void f(source, target, groups, sheets)`: two addresses, and two counts."""

    def __init__(self, dtype: np.dtype, lanes: int) -> None:
        self._module = ir.Module()
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _BYTES, _INDEX, _INDEX])
        function = ir.Function(self._module, kind, "f")
        self.source, self.target, self.groups, self.sheets = function.args
        self._code = ir.IRBuilder(function.append_basic_block())
        self._dtype, self._lanes = dtype, lanes
        self._real = ir.DoubleType() if dtype == np.complex128 else ir.FloatType()
        self._tables: list[np.ndarray] = []

        # Parting re from im is cheapest within each 16 bytes, which leaves the lines in this order.
        pieces = (2, -1, 16 // dtype.itemsize) if lanes > 1 else (1, 1, 1)
        self._order: list[int] = np.arange(lanes).reshape(pieces).swapaxes(0, 1).ravel().tolist()

    def compile(self) -> Callable[..., None]:
        """The function, which releases the GIL."""
        self._code.ret_void()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        jit = binding.create_mcjit_compiler(binding.parse_assembly(str(self._module)), machine)
        jit.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)
        function: Any = signature(jit.get_function_address("f"))
        function.keeps_alive = jit, self._tables
        return function

    # Loops and addresses

    @contextmanager
    def loop(self, count: Index) -> Iterator[Index]:
        """Repeat the body, at least once. It is given the number of the pass."""
        if count == 1:
            yield 0
            return
        code, before = self._code, self._code.block
        body = code.append_basic_block()
        code.branch(body)
        code.position_at_end(body)
        number = code.phi(_INDEX)
        number.add_incoming(_INDEX(0), before)
        yield number
        following = code.add(number, _INDEX(1))
        number.add_incoming(following, code.block)
        after = code.append_basic_block()
        limit = _INDEX(count) if isinstance(count, int) else count
        code.cbranch(code.icmp_signed("<", following, limit), body, after)
        code.position_at_end(after)

    def advanced(self, start: ir.Value, steps: Index, step_bytes: int) -> ir.Value:
        if isinstance(steps, int):
            return self._code.gep(start, [_INDEX(steps * step_bytes)]) if steps else start
        return self._code.gep(start, [self._code.mul(steps, _INDEX(step_bytes))])

    def onward(self, lines: Lines, steps: Index, points: int = 1) -> Lines:
        """The same lines, from `steps` × `points` points further on."""
        return lines._replace(start=self.advanced(lines.start, steps, points * lines.point_bytes))

    # Memory

    def scratch(self, points: int) -> Lines:
        """Room on the stack. Ask for it before any loop."""
        room = self._code.alloca(ir.ArrayType(self._reals(self._lanes), 2 * points))
        room.align = CACHE_LINE
        return Lines(self._code.bitcast(room, _BYTES), self._dtype.itemsize * self._lanes, None)

    def factors(self, values: np.ndarray) -> Lines:
        """A table of complex numbers, for `times_factor`."""
        self._tables.append(table := values.astype(self._dtype))
        return Lines(self._code.inttoptr(_INDEX(table.ctypes.data), _BYTES), table.itemsize, 0)

    def load(self, lines: Lines, point: int) -> Vector:
        parts = [self._code.load(place, align=4) for place in self._places(lines, point)]
        if lines.line_bytes is None:
            return Vector(*parts)
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self._pick(a, both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return Vector(*(self._pick(parts[0], [2 * at + i for at in self._order]) for i in (0, 1)))

    def store(self, lines: Lines, point: int, vector: Vector) -> None:
        places, parts = self._places(lines, point), list(vector)
        if lines.line_bytes is not None:
            lanes = map(self._order.index, range(self._lanes))
            pairs = [lane + half for lane in lanes for half in (0, self._lanes)]
            parts = [self._pick(vector.re, pairs, vector.im)]
            if len(places) > 1:
                parts = [self._pick(parts[0], [2 * at, 2 * at + 1]) for at in range(self._lanes)]
        for part, place in zip(parts, places, strict=True):
            self._code.store(part, place, align=4)

    def _places(self, lines: Lines, point: int) -> list[ir.Value]:
        at, size = point * lines.point_bytes, self._dtype.itemsize * self._lanes
        if lines.line_bytes is None:
            offsets, reals = [0, size // 2], self._lanes
        elif lines.line_bytes == self._dtype.itemsize:
            offsets, reals = [0], 2 * self._lanes
            # The next lines are their neighbours, but no prefetcher follows so many strides.
            for ahead in range(size, 2 * size, CACHE_LINE) if self._lanes > 1 else ():
                self._prefetch(self.advanced(lines.start, at + ahead, 1))
        else:
            offsets, reals = [line * lines.line_bytes for line in range(self._lanes)], 2
        places = (self.advanced(lines.start, at + offset, 1) for offset in offsets)
        return [self._code.bitcast(place, self._reals(reals).as_pointer()) for place in places]

    def _prefetch(self, place: ir.Value) -> None:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _SMALL, _SMALL, _SMALL])
        fetch = self._module.declare_intrinsic("llvm.prefetch", [_BYTES], kind)
        self._code.call(fetch, [place, *map(_SMALL, (0, 3, 1))])  # to read, nearest cache, data

    # Arithmetic. LLVM drops a factor of ±1, and fuses the others with the sums that follow.

    def add(self, a: Vector, b: Vector) -> Vector:
        return Vector(*(self._code.fadd(*pair, flags=_FUSE) for pair in zip(a, b, strict=True)))

    def scaled(self, a: Vector, real: float, imaginary: float | None = None) -> Vector:
        """Both parts times one number, or each times its own."""
        sizes = real, real if imaginary is None else imaginary
        return self._product(a, Vector(*(a.re.type([float(size)] * self._lanes) for size in sizes)))

    def times_factor(self, a: Vector, factors: Lines, number: int) -> Vector:
        first = self._code.bitcast(factors.start, self._reals(1).as_pointer())
        places = (self._code.gep(first, [_INDEX(2 * number + part)]) for part in (0, 1))
        cos, sin = (self._pick(self._code.load(place), [0] * self._lanes) for place in places)
        turned = self._times_i(self._product(a, Vector(sin, sin)), 1)
        return self.add(self._product(a, Vector(cos, cos)), turned)

    def plus_and_minus(self, a: Vector, b: Vector, turns: float = 0) -> tuple[Vector, Vector]:
        """a ± b·exp(2πi·turns), in at most three multiply-adds for each part."""
        size, sin = math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns)
        if turns % 0.5 == 0.25:
            b, size = self._times_i(b, 1), sin
        elif turns:
            b = self.add(b, self._times_i(b, sin / size))
        return self.add(a, self.scaled(b, size)), self.add(a, self.scaled(b, -size))

    def _times_i(self, a: Vector, size: float) -> Vector:
        return self.scaled(Vector(a.im, a.re), -size, size)

    def _product(self, a: Vector, b: Vector) -> Vector:
        return Vector(*(self._code.fmul(*pair, flags=_FUSE) for pair in zip(a, b, strict=True)))

    def _pick(self, a: ir.Value, indices: Sequence[int], b: ir.Value | None = None) -> ir.Value:
        mask = ir.VectorType(_SMALL, len(indices))(list(indices))
        return self._code.shuffle_vector(a, b or a, mask)

    def _reals(self, count: int) -> ir.VectorType:
        return ir.VectorType(self._real, count)
