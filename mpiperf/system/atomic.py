"""Files that a reader sees whole or not at all."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_DRAFT = ".mpiperf-draft"


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A hidden name for a file or folder, which becomes `path` unless the block raises."""
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}{_DRAFT}")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            import shutil  # 3 ms that every rank would pay

            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def drafts(path: Path) -> list[Path]:
    """Those that killed writers of `path` left."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 16}{_DRAFT}"))


def write_json(path: Path, content: object) -> None:
    with drafting(path) as draft:
        draft.write_text(json.dumps(content, indent=1))
