"""Writing files so that a failure or an interrupt leaves the earlier ones whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    with atomic_writes([Path(path)]) as drafts:
        yield drafts[Path(path)]


@contextmanager
def atomic_writes(paths: Iterable[Path]) -> Iterator[dict[Path, Path]]:
    """Yield a temporary path for each. If the block succeeds, all take their places or none does.

    Where one cannot, as on Windows while Excel has it open, the `OSError` names that file.
    """
    with ExitStack() as cleanup:

        def beside(path: Path) -> Path:
            temporary = path.with_name(f".{uuid4().hex[:12]}-{path.name}")
            cleanup.callback(temporary.unlink, missing_ok=True)
            return temporary

        drafts = {path: beside(path) for path in paths}
        yield drafts
        with ExitStack() as undo:
            for place, (path, draft) in enumerate(drafts.items(), 1):
                try:
                    # Nothing can fail after the last file, so that needs no copy.
                    kept = place < len(drafts) and path.exists()
                    earlier = Path(shutil.copy2(path, beside(path))) if kept else None
                    draft.replace(path)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(path)) from error
                if earlier:
                    undo.callback(earlier.replace, path)
                else:
                    undo.callback(path.unlink)
            undo.pop_all()
