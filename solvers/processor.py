"""What the CPU's compiled loops must know of it."""

CACHE_LINE = 64

_VECTOR_BYTES = {"avx512f": 64, "avx": 32}


def vector_bytes() -> int:
    from llvmlite import binding

    features = binding.get_host_cpu_features()
    return next((size for name, size in _VECTOR_BYTES.items() if features.get(name)), 16)
