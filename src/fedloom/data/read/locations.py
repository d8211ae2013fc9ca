"""The files behind a path or an address: one file, or the parts of a folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from fedloom.data.rows import Request
from fedloom.errors import InputError
from fedloom.storage import first_line, is_url, open_bucket

_SUFFIXES = {"", ".csv", ".tsv", ".txt", ".data", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".ods"}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    where: str  # how messages about it begin
    part: str  # its path within a folder; empty for a file that was named itself
    fetch: Callable[[str], bytes]

    def read(self) -> bytes:
        with _reading(self.where):
            return self.fetch(self.part)

    @property
    def partition(self) -> dict[str, str]:
        """The columns that Spark moves out of the rows and into folder names, as `year=2024/`."""
        pairs = (folder.partition("=") for folder in self.part.split("/")[:-1])
        return {
            unquote(name): "" if value == _NO_PARTITION else unquote(value)
            for name, equals, value in pairs
            if equals
        }


def files(address: str, request: Request) -> list[File]:
    shown = _shown(address)
    where = f"{request.owner}, {shown}"
    with _reading(where):
        names, fetch = _in_bucket(address, request) if is_url(address) else _on_disk(address)
        if names is None:
            return [File(where, "", fetch)]
        parts = request.parts or sorted(filter(_is_part, names))
    if not parts:
        raise InputError(f"{where}: no such file, nor a folder with CSV, Parquet or xlsx files.")
    return [File(f"{where.rstrip('/')}/{part}", part, fetch) for part in parts]


_Found = tuple[Iterable[str] | None, Callable[[str], bytes]]  # no names: it is a file


def _on_disk(address: str) -> _Found:
    root = Path(address).expanduser()
    names = (path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
    return names if root.is_dir() else None, lambda part: (root / part).read_bytes()


def _in_bucket(address: str, request: Request) -> _Found:
    from obstore.exceptions import BaseError

    url = urlsplit(address)
    store = open_bucket(f"{url.scheme}://{url.netloc}/", env_prefix=request.env_prefix)
    root = address.removeprefix(f"{url.scheme}://{url.netloc}").strip("/")

    def fetch(part: str) -> bytes:
        try:
            return bytes(store.get(f"{root}/{part}".strip("/")).bytes())
        except (BaseError, ValueError) as error:
            raise OSError(first_line(error)) from None

    try:
        if root and not address.endswith("/") and not request.parts:
            try:
                store.head(root)
            except FileNotFoundError:
                pass  # then it may be a folder
            else:
                return None, fetch
        paths = [item["path"] for page in store.list(root or None) for item in page]
    except (BaseError, ValueError) as error:
        raise OSError(first_line(error)) from None
    return [path.removeprefix(root).lstrip("/") for path in paths], fetch


def _is_part(name: str) -> bool:
    """Spark's markers and checksums, an editor's lock file and a README are not."""
    path = PurePosixPath(name)
    hidden = any(step.startswith((".", "_", "~$")) and "=" not in step for step in path.parts)
    is_readme = path.stem.lower() in ("", "readme", "license")
    return not hidden and not is_readme and path.suffix.lower() in _SUFFIXES


def _shown(address: str) -> str:
    """Without the password or token that an address may hold."""
    if not is_url(address):
        return address
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{where}: no such file.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{where}: cannot read it.", f"{reason}.") from None
