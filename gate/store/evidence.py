"""`evidence.age`: a whole run as a gzipped tar, encrypted to public keys, so that CI can upload it."""

import gzip
import io
import shutil
import signal
import tarfile
import tempfile
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from gate.core.errors import InputError
from gate.core.files.read import decode, read_bytes
from gate.core.files.write import read_journal, replace_file
from gate.core.text import one_line
from gate.store.read import RESPONSES, locate, runs_under


@dataclass(frozen=True)
class StoredRun:
    """Where a run is: a folder, or evidence with the key that opens it."""

    path: Path
    identity: Path | None = None
    keep: Path | None = None


FILE = "evidence.age"
MAX_UNPACKED_BYTES = 2 * 2**30
MAX_FILES = 2000
MAX_DEPTH = 6
_MAX_HEADER_BYTES = 2**20
_PREFIX = "safety-gate-evidence-"
_OPENINGS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE")
_PUBLIC_KEYS = "a line that starts with age1, ssh-ed25519 or ssh-rsa"


def _age() -> Any:
    import pyrage  # type: ignore[import-untyped]

    return pyrage


def recipients(keys: Sequence[str]) -> list[Any]:
    """The public keys, ready for use. No message shows a key, which may be a private one."""
    if any(mark in key.upper() for key in keys for mark in ("AGE-SECRET-KEY-", "PRIVATE KEY")):
        raise InputError(
            f"`evidence` holds a private key. Give the public one: {_PUBLIC_KEYS}. "
            "If the private key was committed or shared, replace it."
        )
    return [_recipient(line, number) for number, line in enumerate(_lines("\n".join(keys)), 1)]


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]


def _recipient(key: str, number: int) -> Any:
    age = _age()
    try:
        return (age.ssh if key.startswith("ssh-") else age.x25519).Recipient.from_str(key)
    except age.RecipientError:
        raise InputError(
            f"`evidence`: key {number} is not a usable public key. Give the key itself, not its file: {_PUBLIC_KEYS} "
            "(2,048 to 4,096 bits). `age-keygen` makes one."
        ) from None


def write(folder: Path, keys: Sequence[str]) -> Path:
    """Pack the run in memory, so that no further plain copy touches the disk."""
    readers = recipients(keys)
    if not readers:
        raise InputError(f"`evidence` holds no key. Give {_PUBLIC_KEYS}.")
    packed, name = io.BytesIO(), folder.resolve().name
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:
        for path in _files(folder):
            member = tarfile.TarInfo(f"{name}/{path.relative_to(folder).as_posix()}")
            facts = path.stat()
            member.size, member.mtime, member.mode = facts.st_size, int(facts.st_mtime), 0o600
            with path.open("rb") as file:
                archive.addfile(member, file)
    replace_file(folder / FILE, _age().encrypt(packed.getvalue(), readers))
    return folder / FILE


def _files(folder: Path) -> Iterator[Path]:
    """Not locks or drafts, and no link: it could lead to a file that is not the run's."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == FILE or path.is_symlink():
            continue
        if path.is_dir():
            yield from _files(path)
        elif path.is_file():
            yield path


def holds_text(folder: Path) -> bool:
    """Not so for a folder of reports, or for a run that was copied without its text."""
    return any("response_text" in row for _, row in read_journal(folder / RESPONSES))


def sealed(path: Path, identity: Path | None = None) -> Path | None:
    """The evidence that `path` stands for: the file itself, or the one in a folder that has nothing to read."""
    if path.is_dir():
        wanted = (path / FILE).is_file() and (not holds_text(path) if identity else not runs_under(path))
        return path / FILE if wanted else None
    if path.is_file() and path.suffix != ".age":
        with path.open("rb") as file:
            return path if file.read(64).startswith(_OPENINGS) else None
    return path if path.suffix == ".age" else None


@contextmanager
def opened(path: Path, identity: Path | None, keep: Path | None = None) -> Iterator[Path]:
    """A run's folder. Evidence is unpacked into a private one that is removed afterwards, and copied to `keep`."""
    _clear_leftovers()
    if (file := sealed(path, identity)) is None:
        if keep:
            raise InputError(f"`--keep` unpacks an {FILE}, and {path} is not one. Leave it out.")
        yield locate(path)
        return
    packed = _decrypt(file, identity)
    with _hang_up_interrupts(), _private_folder() as private:
        _unpack(packed, private, file)
        del packed
        if len(runs := runs_under(private)) != 1:
            raise InputError(f"{file} does not hold exactly one run. Give the {FILE} that a run wrote.")
        try:
            yield _kept(runs[0], keep) if keep else runs[0]
        except InputError as error:
            # The private folder is gone by the time that the message is read.
            raise InputError(str(error).replace(str(runs[0]), str(file))) from None


@contextmanager
def _private_folder() -> Iterator[Path]:
    """Locked for as long as this process lives, which tells it from one that a kill left behind."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, FileLock(Path(name, "lock")):
        Path(name, "plain").mkdir()
        yield Path(name, "plain")


def _clear_leftovers() -> None:
    for plain in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/plain"):
        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError):
            with FileLock(plain.with_name("lock"), blocking=False):
                pass
            shutil.rmtree(plain.parent)


def _kept(folder: Path, keep: Path) -> Path:
    if keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise InputError(f"{keep} is in use. Give `--keep` a new folder.")
    shutil.copytree(folder, keep, dirs_exist_ok=True)
    keep.chmod(0o700)
    replace_file(keep / ".gitignore", "*\n", derived=True)
    return keep


@contextmanager
def _hang_up_interrupts() -> Iterator[None]:
    """Closing the terminal must clean up as Ctrl-C does."""
    hang_up = getattr(signal, "SIGHUP", None)
    on_main = threading.current_thread() is threading.main_thread()
    if hang_up is None or not on_main or signal.getsignal(hang_up) != signal.SIG_DFL:
        yield
        return
    signal.signal(hang_up, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(hang_up, signal.SIG_DFL)


def _decrypt(file: Path, identity: Path | None) -> bytes:
    data, age = read_bytes(file), _age()
    if not data.startswith(_OPENINGS):
        raise InputError(f"{file} is not an age file. If it came in a zip, unzip that first.")
    if identity is None:
        raise InputError(f"{file} is encrypted. Give your private key's file with `--identity FILE`.")
    try:
        return bytes(age.decrypt(data, _identities(identity, file)))
    except (age.DecryptError, OSError) as error:
        if "matching key" in str(error).lower():
            raise InputError(
                f"{file} was not encrypted to the key in {identity}. Use a key that `evidence` listed for that run."
            ) from None
        raise InputError(f"{file} is damaged or cut short. Download it again.") from None


def _identities(path: Path, file: Path) -> list[Any]:
    if "AGE-SECRET-KEY-" in str(path).upper() or "PRIVATE KEY" in str(path):
        raise InputError("`--identity` takes the file that holds the private key, not the key itself.")
    text, age = decode(read_bytes(path, 2**20), str(path)).strip(), _age()
    try:
        if "PRIVATE KEY-----" in text:
            return [age.ssh.Identity.from_buffer(f"{text}\n".encode())]
        if found := [age.x25519.Identity.from_str(line) for line in _lines(text)]:
            return found
    except age.IdentityError:
        pass
    raise InputError(
        f"{path} holds no usable private key. Give the file from `age-keygen`, or an ed25519 or RSA SSH key (not its "
        f".pub). If the key has a passphrase, unpack the run yourself: `age -d -i {path} {file} | tar xz`."
    )


class _Capped(gzip.GzipFile):
    """tarfile reads a long header whole, before any member's size can be checked."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_HEADER_BYTES or self.tell() > MAX_UNPACKED_BYTES:
            raise tarfile.ReadError
        return super().read(size)


def _unpack(packed: bytes, into: Path, file: Path) -> None:
    """Anyone can encrypt to a public key, so the archive is not trusted."""
    total = 0
    try:
        with _Capped(fileobj=io.BytesIO(packed)) as plain, tarfile.open(fileobj=plain, mode="r:") as archive:
            for count, member in enumerate(archive, 1):
                total += member.size
                if count > MAX_FILES or total > MAX_UNPACKED_BYTES:
                    caps = f"{MAX_FILES:,} files or {MAX_UNPACKED_BYTES // 2**20:,} MB"
                    raise InputError(f"{file} holds more than the maximum of {caps}.")
                if not member.isdir():
                    _extract(archive, member, into, file)
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, FileExistsError, NotADirectoryError):
        raise InputError(f"{file} does not hold a readable run. Give the {FILE} that a run wrote.") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, into: Path, file: Path) -> None:
    """Not with tarfile's `data` filter, which Debian 12's Python lacks."""
    parts = member.name.split("/")
    odd = any(part in ("", "..") or len(part) > 200 or not part.isprintable() or {*part} & {*"\\:"} for part in parts)
    if odd or len(parts) > MAX_DEPTH or not member.isfile() or (source := archive.extractfile(member)) is None:
        raise InputError(f"{file} holds `{one_line(member.name, 80)}`, which is a link or not a path inside a run.")
    target = into.joinpath(*parts)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("xb") as copy:
        shutil.copyfileobj(source, copy, _MAX_HEADER_BYTES)
