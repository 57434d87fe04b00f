"""The user's folder of compiled code. Whatever is wrong with it, an entry is only ever missing.

An entry is the SHA-256 of its name and code, and then the code. It is renamed into place, so ranks
that race for it need no lock, which many shared file systems refuse: each compiles for itself.
"""

import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

# A writer lists only its own drawer, one of sixteen, to keep the whole within 64 MiB.
DRAWER_BYTES = 4 << 20
_OURS = re.compile(r"[0-9a-f]{32,}(\.[0-9a-f]{16}\.draft)?")
_BLOCK_BYTES = 4096
_SEAL_BYTES = hashlib.sha256().digest_size


def fetch(name: str) -> bytes | None:
    if (path := _path(name)) is None:
        return None
    try:
        # Without O_NONBLOCK, a pipe in the entry's place would hold the rank for ever.
        with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return None
            entry = file.read(DRAWER_BYTES)
    except OSError:
        return None
    code = entry[_SEAL_BYTES:]
    return code if entry[:_SEAL_BYTES] == _seal(name, code) else None


def keep(name: str, code: bytes) -> None:
    # Of many ranks that compiled the same code, most find it there by now.
    if (path := _path(name)) is None or fetch(name) is not None:
        return
    draft = path.with_name(f"{name}.{os.urandom(8).hex()}.draft")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(_seal(name, code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _trim(path.parent)


def _path(name: str) -> Path | None:
    """None for a user without a home."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  (no home is no error)
    return None if cache.startswith("~") else Path(cache, "mpiperf", "compiled", name[0], name)


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _trim(drawer: Path) -> None:
    """The oldest go first, and the drafts of killed writers with them."""
    found = []
    for path in (path for path in drawer.iterdir() if _OURS.fullmatch(path.name)):
        with suppress(OSError):  # another rank is trimming too
            facts = path.lstat()
            found.append((facts.st_mtime_ns, max(facts.st_size, _BLOCK_BYTES), path))
    room = DRAWER_BYTES
    for _, size, path in sorted(found, reverse=True):
        if size <= room:
            room -= size
        else:
            with suppress(OSError):
                path.unlink()
