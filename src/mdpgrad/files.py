"""What every reader and writer needs: writing whole or not at all, and naming the file at fault."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode

from mdpgrad.errors import ModelError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once the block has ended well."""
    if not path.parent.is_dir():
        raise ModelError(f"cannot write {path}: there is no folder {path.parent}")
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Start the message of any `ModelError` with a file's name, or another place."""
    try:
        yield
    except ModelError as error:
        joint = ", " if re.match(r"(line|row) \d", str(error)) else ": "
        raise ModelError(f"{place}{joint}{error}") from None


def check_room(size: int) -> None:
    """Refuse a file that declares this many bytes of arrays, if a model of them would not fit."""
    import psutil

    if size > 1e8 and size > (memory := psutil.virtual_memory().total) / 2:
        raise ModelError(
            f"it declares {size / 1e9:,.1f} GB, too much for {memory / 1e9:.1f} GB of memory"
        )
