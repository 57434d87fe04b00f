"""Set the solver up on GPUs: slabs, cuFFT plans made once, and the loops of gpu.cu.

A step is bound by memory. Counting one read or write of a grid as a pass, cuFFT's two transforms
make 12, and `slab` adds 2 for the cube and 5 for the update. `fused` does both inside transforms of
its own, in 12 altogether.
"""

from functools import partial
from pathlib import Path
from typing import Any

from mpiperf import Context, InputError, Solver

from ..decomposition import Action, Shape, Transpose, block, extent, in_turn, stay
from ..device import FORWARD, INVERSE, LONGEST_LINE, Gpu, LineFft
from ..fft.transform import Kernel, WholeArrays
from .scheme import KleinGordon

_SOURCE = Path(__file__).with_suffix(".cu")
# The field, the spectrum, v and dv, and room for three plans to work in; then the exchange's two.
_GRIDS, _EXCHANGE_GRIDS = 7, 2

# For each fused kernel: the most lines in a block, and the threads for each multiprocessor.
# These were the fastest of nine sets on an H200. With more threads, registers spill.
_TUNING = {"X": (16, 512), "Y": (8, 1024), "Z": (2, 640)}


class Slabs(WholeArrays):
    """A rank holds some x-planes of the field, and some y-rows of its spectrum."""

    def __init__(self, gpu: Gpu, comm: Any, shape: Shape) -> None:
        nx, ny, nz = self.shape = shape
        half, empty = nz // 2 + 1, gpu.xp.empty
        self.field_box = (block(nx, comm.size, comm.rank), slice(0, ny), slice(0, nz))
        self.spectrum_box = (slice(0, nx), block(ny, comm.size, comm.rank), slice(0, half))
        self.field = empty(extent(self.field_box))
        self.spectrum = self.half_done = empty(extent(self.spectrum_box), complex)
        self.columns, planes = self.spectrum.size // nx, len(self.field)

        self.transpose: Action = stay
        self.transpose_back: Action = stay
        if comm.size > 1:
            self.half_done = empty((planes, ny, half), complex)
            # The spectrum is in send order as it is, so each direction needs only one buffer.
            scratch = [empty(self.half_done.size, complex)] * 2
            move = Transpose(gpu.communicator(comm), (nx, ny, half), 0, 1)
            self.transpose = move.bind(self.half_done, self.spectrum, scratch)
            self.transpose_back = move.reverse.bind(self.spectrum, self.half_done, scratch)

        to_half, to_field = (gpu.plan(kind, (ny, nz), planes).fft for kind in ("D2Z", "Z2D"))
        self.forward_planes = partial(to_half, self.field, self.half_done, FORWARD)
        self.inverse_planes = partial(to_field, self.half_done, self.field, INVERSE)
        self.lines = gpu.plan("Z2Z", [nx], self.columns, leading=True).fft

    def field_to_spectrum(self) -> None:
        self.forward_planes()
        self.transpose()
        self.lines(self.spectrum, self.spectrum, FORWARD)

    def spectrum_to_field(self) -> None:
        self.lines(self.spectrum, self.spectrum, INVERSE)
        self.transpose_back()
        self.inverse_planes()


class FusedSlabs(Slabs):
    """Between steps, u is not in `field`: `half_done` holds the spectra of its planes."""

    def spectrum_to_field(self) -> None:
        super().spectrum_to_field()
        self.forward_planes()
        self.half_done *= 1 / (self.shape[1] * self.shape[2])


def setup(context: Context, shape: Shape) -> Solver:
    comm, params = context.comm, context.params
    fusable = all(8 <= size <= LONGEST_LINE and size.bit_count() == 1 for size in shape)
    if params["fft"] == "fused" and not fusable:
        raise InputError(
            f"n = {params['n']}: on a GPU, fft = fused needs powers of two from 8 to "
            f"{LONGEST_LINE}. Use such sizes, or fft = slab."
        )
    fused = fusable and params["fft"] != "slab"

    gpu = Gpu(context)
    nx, ny, nz = shape
    layers = max(-(-nx // comm.size) * ny, nx * -(-ny // comm.size))
    grids = _GRIDS + _EXCHANGE_GRIDS * (comm.size > 1)
    gpu.reserve(grids * layers * (nz // 2 + 1) * 16, f"n = {params['n']}")

    fft = (FusedSlabs if fused else Slabs)(gpu, comm, shape)
    state = KleinGordon(comm, fft, params["dt"], gpu.xp)
    kernels = (_fused_kernels if fused else _slab_kernels)(gpu, fft, state)

    # A kernel is loaded by its first launch, which no step should pay for.
    for _, kernel in kernels:
        kernel()
    state.reset()
    choices = {"fft": "fused" if fused else "slab", "process_grid": f"{comm.size}x1"}
    return gpu.described(Solver(kernels, state.check, state.reset, choices))


def _update_arguments(fft: Slabs, state: KleinGordon) -> tuple[Any, ...]:
    kx2, ky2, kz2 = (k2[part] for k2, part in zip(state.k2, fft.spectrum_box, strict=True))
    w_yz = 1 + ky2[:, None] + kz2
    return fft.spectrum, state.v, state.dv, kx2, w_yz, fft.columns, 1 / state.dt**2


def _slab_kernels(gpu: Gpu, fft: Slabs, state: KleinGordon) -> list[Kernel]:
    nx, ny, nz = fft.shape
    module, u, spectrum = gpu.compile(_SOURCE, NX=nx, NY=ny, NZ=nz), fft.field, fft.spectrum
    update = gpu.for_each(module, "update", spectrum.size)
    return [
        ("cube", partial(gpu.for_each(module, "cube", (u.size + 1) // 2), u, u.size)),
        ("fft_planes", fft.forward_planes),
        ("transpose", fft.transpose),
        ("fft_lines", partial(fft.lines, spectrum, spectrum, FORWARD)),
        ("update", partial(update, *_update_arguments(fft, state))),
        # Straight from v, which saves the update from writing it twice.
        ("ifft_lines", partial(fft.lines, state.v, spectrum, INVERSE)),
        ("transpose_back", fft.transpose_back),
        ("ifft_planes", fft.inverse_planes),
    ]


def _fused_kernels(gpu: Gpu, fft: Slabs, state: KleinGordon) -> list[Kernel]:
    macros, axes = dict[str, int](), []
    for (axis, (most, threads)), points in zip(_TUNING.items(), fft.shape, strict=True):
        axes.append(line := LineFft(gpu, points, most))
        blocks = min(16, max(1, threads // line.threads))
        macros |= {f"N{axis}": points, f"{axis}_LINES": line.lines, f"{axis}_BLOCKS": blocks}
    module, (x, y, z), work = gpu.compile(_SOURCE, **macros), axes, fft.half_done
    columns, pairs = work.size // y.points, fft.field.size // z.points // 2
    update = x.launcher(module, "update_lines", fft.columns)
    planes = [
        partial(y.launcher(module, "inverse_y", columns), y.roots, work, columns),
        partial(z.launcher(module, "cube_lines", pairs), z.roots, work, pairs),
        partial(y.launcher(module, "forward_y", columns), y.roots, work, columns),
    ]
    return [
        ("cube_planes", in_turn(planes)),
        ("transpose", fft.transpose),
        ("update_lines", partial(update, x.roots, *_update_arguments(fft, state))),
        ("transpose_back", fft.transpose_back),
    ]
