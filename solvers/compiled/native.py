"""From LLVM IR to a function that Python can call, by way of the cache."""

import ctypes
import hashlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from . import disk_cache


def _sources() -> str:
    """All of the mini-apps' Python, since a list of the files that write code could miss one."""
    files = sorted(Path(__file__).parent.parent.rglob("[!.]*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


_SOURCES = _sources()
_loaded: dict[str, tuple[int, binding.ExecutionEngine]] = {}  # an engine owns its function's code


def function(
    key: object, write: Callable[[], str], argument_types: Sequence[type], result_type: Any = None
) -> Any:
    """The function `f` of the IR that `write` returns, as a ctypes function, which frees the GIL.

    `write` is called only if the code is not in the cache. So `repr(key)` must tell all that the IR
    depends on, but for the processor and this package's source, and the IR may hold no address.
    """
    name = name_of(key)
    if name not in _loaded:
        code = disk_cache.fetch(name)
        if code is None:
            code = _compile(write())
            if _sources() == _SOURCES:  # or else an upgrade came between, and the name is wrong
                disk_cache.keep(name, code)
        _loaded.setdefault(name, _load(code))  # another thread's may be in use already
    return ctypes.CFUNCTYPE(result_type, *argument_types)(_loaded[name][0])


def name_of(key: object) -> str:
    """The cache's name for what `key` describes, on this processor and in this version."""
    identity = repr((key, _SOURCES, _processor(), llvmlite.__version__, np.__version__))
    return hashlib.sha256(identity.encode()).hexdigest()


@cache
def _processor() -> tuple[str, str, str]:
    features = binding.get_host_cpu_features().flatten()
    return binding.get_process_triple(), binding.get_host_cpu_name(), features


def _machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, name, features = _processor()
    return binding.Target.from_triple(triple).create_target_machine(name, features, opt=3, jit=True)


def _compile(text: str) -> bytes:
    module, machine = binding.parse_assembly(text), _machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # LLVM would end the process over a name that it cannot find, in this launch or a later one.
    module.get_function("f")
    for value in (*module.functions, *module.global_variables):
        is_foreign = value.is_declaration and not value.name.startswith("llvm.")
        if is_foreign and not hasattr(ctypes.CDLL(None), value.name):
            raise ValueError(f"compiled code may use only the C library, and not {value.name}")
    code: bytes = machine.emit_object(module)
    return code


def _load(code: bytes) -> tuple[int, binding.ExecutionEngine]:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address("f"), engine
