"""Writing files so that a failure leaves the earlier file whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kriglet.errors import InputError
from kriglet.io.file_names import split_member


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that `atomic_write` would refuse after it."""
    target = Path(path).expanduser()
    with reported(path):
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        if _is_stream(target):
            return
        folder = Path(os.path.realpath(target)).parent
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, f"the folder {folder} is read-only")


def refuse_to_overwrite(output: str | os.PathLike[str], *inputs: object) -> None:
    target = Path(output).expanduser()
    for source in (split_member(each)[0] for each in inputs if isinstance(each, str | os.PathLike)):
        if target.is_file() and source.exists() and target.samefile(source):
            raise InputError(f"{output} is an input of this command. Choose another name for the output.")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The name of a draft that takes the place of `path` only once the block has finished."""
    check_writable(path)
    target = Path(path).expanduser()
    with reported(path):
        if _is_stream(target):
            yield target
            return
        target = Path(os.path.realpath(target))
        draft = _draft_of(target)
        try:
            draft.touch(exist_ok=False)
            with suppress(OSError):  # There may be no earlier file, or no permissions on this file system.
                shutil.copymode(target, draft)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft folder that becomes `path` only once the block has finished. It never replaces files."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    with reported(path):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"Cannot write a folder {path}: it exists. Remove it, or choose another name.")
        draft = _draft_of(target)
        draft.mkdir()
        try:
            yield draft
            if target.exists():
                target.rmdir()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The draft of `atomic_path`, open for writing bytes."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        yield file


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Files that belong together. None takes its place until all are on the disk."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            with drafts.enter_context(atomic_path(path)).open("wb") as file:
                file.write(content)
                file.flush()
                if not _is_stream(path):
                    os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def reported(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
