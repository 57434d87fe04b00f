import os
from types import SimpleNamespace


def _count():
    if not (count := int(os.environ.get("SIMULATED_GPUS", 1))):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return count


runtime = SimpleNamespace(
    getDeviceCount=_count, getDeviceProperties=lambda number: {"name": b"Simulated %d" % number}
)
alloc_pinned_memory = bytearray


def Device(number=0):
    return SimpleNamespace(
        use=lambda: None,
        synchronize=lambda: None,
        mem_info=(1 << 27, 1 << 27),
        compute_capability="90",
        attributes={
            "MaxSharedMemoryPerBlockOptin": 96 << 10,
            "L2CacheSize": 1 << 16,
            "MemoryClockRate": 1_000_000,
            "GlobalMemoryBusWidth": 4096,
            "ClockRate": 1_000_000,
            "MultiProcessorCount": 10,
        },
    )


def Event():
    return SimpleNamespace(record=lambda: None, done=True)
