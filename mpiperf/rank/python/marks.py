"""`steps` and `region`: the two marks that a Python program may carry."""

from collections.abc import Iterator

from ...native import _marks
from ...native._marks import region
from .decorators import decorate
from .recorder import current

__all__ = ["region", "steps"]


def steps(n: int) -> Iterator[int]:
    """Yield 0 to n - 1, timing each pass as one step. All ranks must iterate alike."""
    numbers = range(n)
    return _timed(numbers) if current else iter(numbers)


def _timed(numbers: range) -> Iterator[int]:
    if not numbers:
        return
    if _marks.in_loop():
        _marks.pass_over_loop()
        yield from numbers
        return

    _marks.check_world()
    _marks.begin_loop()
    try:
        for number in numbers:
            _marks.begin_step()
            yield number
            _marks.end_step()
        _marks.await_end()
    finally:
        # Also reached by `break` and by an exception, which other ranks may not share. So
        # nothing here may wait for them.
        _marks.end_loop()


_marks.set_decorator(decorate)
if current:
    current.start()
