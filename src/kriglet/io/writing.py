"""Whether a path may be written, and writing it so that a failure leaves the earlier file whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kriglet.errors import InputError
from kriglet.io.containers import MEMBER_NOUNS, default_member, members
from kriglet.io.file_names import NETCDF, split_member
from kriglet.io.fingerprints import Fingerprint
from kriglet.io.inputs import Input, protected_inputs
from kriglet.io.naming import folded, listing
from kriglet.io.sidecars import JOURNAL_ENDINGS, sidecars


def check_writable(
    path: str | os.PathLike[str], *inputs: object, is_folder: bool = False, variables: Collection[str] = ()
) -> None:
    """Refuse an output that cannot be written, or that would replace an input or a layer or sheet that is not named.

    A NetCDF file may hold nothing but the `variables` that are to be written.
    Every writer here calls this. Call it before long work too, with that work's inputs.
    """
    target, member = split_member(path)
    with reported(path):
        if _is_stream(target) and not is_folder:
            return
        for source in protected_inputs(*inputs):
            _check_input_is_spared(path, source)
        if is_folder and target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"Cannot write a folder {path}: it exists. Remove it, or choose another name.")
        if target.is_dir() and not is_folder:
            raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        if not (folder := _real(target).parent).is_dir():
            raise InputError(f"Cannot write {path}: the folder {folder} does not exist.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, f"the folder {folder} is read-only")
        _check_members_are_spared(target, member)
        if target.suffix.lower() in NETCDF and target.is_file():
            _check_variables_are_spared(target, variables)


def _check_input_is_spared(path: str | os.PathLike[str], source: Input | Fingerprint) -> None:
    target, member = split_member(path)
    if isinstance(source, Fingerprint):
        if source.matches(target, member):
            raise InputError(f"{path} is an input of the fit, or a copy of one. Choose another name for the output.")
    elif source.path.is_dir():
        is_inside = any(_is_same(each, source.path) for each in (_real(target), *_real(target).parents))
        if is_inside or (target.exists() and any(_is_same(target, each) for each in source.path.rglob("*"))):
            raise InputError(f"{path} lies within the input folder {source.path}. Choose another place for the output.")
    elif not source.path.exists():
        return
    elif _is_same(target, source.path):
        noun = MEMBER_NOUNS.get(target.suffix.lower())
        if not (noun and source.members):
            raise InputError(f"{path} is an input. Choose another name for the output.")
        if not member:
            raise InputError(f"{path} is an input. Choose another name, or name a new {noun}, as in {target}:map.")
        if folded(member) in map(folded, source.members):
            unsure = f", or may be: name the input's own {noun}, as FILE:NAME" if len(source.members) > 1 else ""
            raise InputError(f"{path} is an input{unsure}. Choose another {noun} for the output.")
    else:
        replaced = [target, *filter(os.path.lexists, sidecars(target))]
        if any(_is_same(each, part) for each in replaced for part in (source.path, *sidecars(source.path))):
            raise InputError(f"Writing {path} would change the input {source.path}. Choose another name.")


def _check_members_are_spared(target: Path, member: str) -> None:
    noun = MEMBER_NOUNS.get(target.suffix.lower())
    if member and not noun:
        raise InputError(f"Cannot write {target}:{member}: only a .gpkg or .xlsx file takes a layer or sheet by name.")
    try:
        held = members(target, for_writing=True)
    except InputError as error:
        raise InputError(f"Cannot write {target}: {error}") from error
    if not member and held not in ([], [default_member(target)]):
        advice = f"Name the {noun} to add or replace, as in {target}:map, or choose" if noun else "Choose"
        raise InputError(f"Cannot write {target}: it holds {listing(map(repr, held))}. {advice} another file.")


def _check_variables_are_spared(target: Path, variables: Collection[str]) -> None:
    from kriglet.io.rasters.netcdf import other_contents

    if others := other_contents(target, variables):
        raise InputError(f"{target} holds {listing(map(repr, others))}, which would be lost. Choose another name.")


@contextmanager
def atomic_path(path: str | os.PathLike[str], variables: Collection[str] = ()) -> Iterator[Path]:
    """The name of a draft that takes the place of `path` only once the block has finished."""
    target, member = split_member(path)
    if member:
        raise InputError(f"Cannot write {path}: only a table can become a layer or sheet.")
    check_writable(path, variables=variables)
    with reported(path):
        if _is_stream(target):
            yield target
            return
        with _draft_of(target) as draft:
            yield draft
            _put_in_place({target: draft})


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """The draft of `atomic_path`, open for writing bytes."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def atomic_edit(path: str | os.PathLike[str]) -> Iterator[Path]:
    """As `atomic_path` for FILE:MEMBER. The block must carry the file's other members over into the draft."""
    check_writable(path)
    target = split_member(path)[0]
    with reported(path), _draft_of(target) as draft:
        earlier = _revision(target)
        yield draft
        check_writable(path)
        if _revision(target) != earlier:
            raise InputError(f"Cannot write {path}: another program has changed the file meanwhile. Try again.")
        _put_in_place({target: draft}, is_edit=bool(members(target)))


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Files that belong together. None takes its place until all are on the disk."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            check_writable(path)
            stack.enter_context(reported(path))
            drafts[path] = stack.enter_context(_draft_of(path))
            drafts[path].write_bytes(content)
        _put_in_place(drafts)


@contextmanager
def atomic_folder(path: str | os.PathLike[str], *inputs: object) -> Iterator[Path]:
    """A draft folder that becomes `path` only once the block has finished. It never replaces files."""
    check_writable(path, *inputs, is_folder=True)
    target = _real(Path(path).expanduser())
    with reported(path):
        (draft := _hidden_name(target)).mkdir()
        try:
            yield draft
            if target.exists():
                target.rmdir()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def reported(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    (draft := _hidden_name(_real(target))).touch(exist_ok=False)
    try:
        with suppress(OSError):  # There may be no earlier file, or no permissions on this file system.
            shutil.copymode(target, draft)
        yield draft
    finally:
        for file in (draft, *sidecars(draft)):
            file.unlink(missing_ok=True)


def _put_in_place(drafts: Mapping[Path, Path], is_edit: bool = False) -> None:
    """Each target's earlier sidecars go first, since readers would prefer their values to the new ones."""
    moves = {_real(target): draft for target, draft in drafts.items()}
    for target, draft in list(moves.items()):
        # GDAL keeps in a sidecar what the format itself cannot hold, such as an unusual reference system.
        own = filter(os.path.exists, sidecars(draft))
        moves |= {Path(f"{target}{each.name.removeprefix(draft.name)}"): each for each in own if not is_edit}
    for draft in moves.values():
        with draft.open("r+b") as opened:
            os.fsync(opened.fileno())
    stale = [each for target in drafts for each in sidecars(target) if _real(each) not in moves]
    if is_edit:  # What lies beside the file, such as a raster layer's overviews, still describes the other members.
        stale = [each for each in stale if each.name.endswith(JOURNAL_ENDINGS)]
    set_aside = {}
    try:
        for file in filter(os.path.isfile, stale):
            set_aside[file] = file.rename(_hidden_name(file))
        for target, draft in moves.items():
            draft.replace(target)
    except BaseException:
        for file, hidden in set_aside.items():
            hidden.rename(file)
        raise
    for hidden in set_aside.values():
        hidden.unlink()


def _hidden_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


def _revision(file: Path) -> tuple[int, ...] | None:
    return ((status := file.stat()).st_ino, status.st_size, status.st_mtime_ns) if file.exists() else None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_same(one: Path, other: Path) -> bool:
    """Also through links, and for names that do not exist yet."""
    try:
        return one.samefile(other)
    except OSError:
        return _real(one) == _real(other)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()
