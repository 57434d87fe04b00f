"""A copy of results with user names, hosts and paths removed."""

import getpass
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..core import JOB_VARIABLES, Row
from .meta import readings_of
from .new_file import new_file
from .read import open_run
from .results import Results

_PATH = re.compile(r"""(?<![\w./])(?:~|\.\.?)?/(?:[^\s/'":,;()]+/)+""")
_HOME = re.compile(r"/(?:home\d*|users?|u)/([\w.-]+)", re.IGNORECASE)
# Their values are ours, so a host or user that happens to share one must not change them.
_FIXED_KEYS = (
    "run",
    "study",
    "status",
    "method",
    "binding",
    "profiler",
    "compared",
    "purpose",
    "take",
    "better",
    "code",
    "case_key",
    "tune",
)
_OF_PROCESS = ("limit_source", "launcher", "contact")
_FIXED_COLUMNS = ("activity", "kind", "device", "ran_on", "probe", "phase", *_OF_PROCESS)


class _Scrubber:
    def __init__(self, hosts: Iterable[str], users: Iterable[str]) -> None:
        self.names = dict.fromkeys(users, "user")
        for number, host in enumerate(sorted(hosts), 1):
            self.names |= dict.fromkeys((host, host.partition(".")[0]), f"node{number}")
        longest_first = sorted(self.names, key=len, reverse=True)
        self._name = re.compile(
            rf"(?<![^\W_])({'|'.join(map(re.escape, longest_first))})(?![^\W_])"
        )

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: item if key in _FIXED_KEYS else self(item)
                for key, item in value.items()
                if key not in JOB_VARIABLES
            }
        if isinstance(value, list):
            return [self(item) for item in value]
        if not isinstance(value, str):
            return value
        # A whole argument that is a path may hold spaces.
        whole_path = (
            value.startswith("/") and not re.search(r"[\n:]", value) and value.count("/") > 1
        )
        text = Path(value).name if whole_path else _PATH.sub("", value)
        return self._name.sub(lambda match: self.names[match[1]], text)


def write_copy(results: Results, destination: Path) -> None:
    """Only run files are copied: logs, tuning and the tools' own output are full of paths."""
    runs = results.runs
    homes = _HOME.findall(json.dumps([*runs["provenance"], *runs["path"], *runs["reason"]]))
    scrub = _Scrubber(
        {host for hosts in runs["hosts"] for host in hosts}, {getpass.getuser(), *homes}
    )
    studies = list(dict.fromkeys(runs["study"]))

    for run in results.all:
        study = f"study-{studies.index(run.study) + 1}" if len(studies) > 1 else ""
        folder = destination / study / f"case-{run.case.number:03}" / f"block-{run.block:03}"
        folder.mkdir(parents=True, exist_ok=True)
        # A new file, since HDF5 keeps the bytes of whatever is replaced in an old one.
        with new_file(folder / Path(run.path).name) as new, open_run(Path(run.path)) as old:
            _copy(old, new, scrub, readings_of(run))


def _copy(old: h5py.Group, new: h5py.Group, scrub: _Scrubber, readings: Row) -> None:
    new.attrs.update(old.attrs)
    for name in old:
        item = old[name]  # items() would give None for a damaged one
        if isinstance(item, h5py.Group):
            _copy(item, new.create_group(name), scrub, readings)
        elif item.name == "/meta":
            meta = json.loads(item[()]) | readings
            new.create_dataset(name, data=json.dumps(scrub(meta)), dtype=item.dtype)
        elif item.dtype.hasobject:
            rows = item[()]
            free = (column for column in rows.dtype.names if column not in _FIXED_COLUMNS)
            for column in (column for column in free if rows.dtype[column].hasobject):
                texts, places = np.unique(rows[column], return_inverse=True)
                rows[column] = np.array([scrub(text.decode()) for text in texts], object)[places]
            new[name] = rows
        else:
            old.copy(item, new, name)
