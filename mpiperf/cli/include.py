"""The command that finds the marks for C and Fortran."""

from pathlib import Path


def include() -> None:
    """Print the folder of mpiperf.h and mpiperf.f90, the marks for C and Fortran."""
    print(Path(__file__).resolve().parent.parent / "include")
