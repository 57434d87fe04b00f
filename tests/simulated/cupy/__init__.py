"""As much of CuPy as the solvers use, on the CPU, so that their kernels are tested anywhere."""

import ctypes
import hashlib
import os
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
from numpy import arange, copyto, exp, multiply, where  # noqa: F401

from . import cuda  # noqa: F401


class ndarray(np.ndarray):
    def get(self, out, blocking=True):
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self
        return out

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        self[...] = host


def asarray(values, dtype=None):
    return np.array(values, dtype).view(ndarray)


def asnumpy(array):
    return np.array(array)


def empty(shape, dtype=float):
    return asarray(np.full(shape, np.nan, dtype))


def ones(shape):
    return asarray(np.ones(shape))


class RawModule:
    def __init__(self, code, options):
        names = set(re.findall(r"KERNEL(?: __launch_bounds__\(.*\))?\s+(\w+)\(", code))
        names = names - {"name"} | set(re.findall(r"^TILED\((\w+)", code, re.MULTILINE))
        if "#define X_LINES" not in code:
            names -= {"update_lines", "cube_lines", "forward_y", "inverse_y"}
        self._code = f"{code}\nComplex shared[1 << 14];\n" + "".join(
            f'extern "C" int launch_{name}(int b, int w, bool s, char *a, int n)'
            f"{{ return launch({name}, b, w, s, a, n); }}\n"
            for name in sorted(names)
        )

    def compile(self):
        digest = hashlib.sha256(self._code.encode()).hexdigest()
        library = Path(os.environ["CUPY_CACHE_DIR"], f"{digest}-{os.getpid()}.so")
        header = Path(__file__).with_name("threads.h")
        build = [
            "c++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic",
            "-include",
            header,
            "-x",
            "c++",
            "-",
        ]
        subprocess.run([*build, "-o", library], input=self._code.encode(), check=True)
        self._library = ctypes.CDLL(library)

    def get_function(self, name):
        def kernel(grid, block, arguments, shared_mem):
            words = b"".join(map(_word, arguments))
            launch = getattr(self._library, f"launch_{name}")
            assert not launch(*grid, *block, bool(shared_mem), words, len(arguments)), name

        return kernel


def _word(argument):
    if isinstance(argument, ndarray):
        assert argument.flags.forc
        return struct.pack("Q", argument.ctypes.data)
    return struct.pack({int: "q", float: "d", np.float64: "d"}[type(argument)], argument)
