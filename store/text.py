"""Text files, in the encodings that editors and spreadsheets save."""

from pathlib import Path

from ..protocols.errors import InputError


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(min(limit + 1, path.stat().st_size + (1 << 20)))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the {limit >> 20} MB that such a file may be.")
    return data


def read_text(path: Path, limit: int) -> str:
    """UTF-8, UTF-16 or Windows-1252, without its byte-order mark and with `\\n` for every line end."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(read_bytes(path, limit), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text: save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
