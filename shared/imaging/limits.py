"""The sizes past which a file is refused before it is decoded."""

MOST_PIXELS = 100_000_000
MOST_SLICES = 10_000
MOST_UNPACKED_BYTES = 2 * 1024**3
SMALLEST_SIDE = 8


class Unreadable(Exception):
    """One case cannot be read. The message is the reason shown for it."""


def check_size(rows: int, columns: int, frames: int = 1, bytes_per_pixel: int = 1) -> None:
    if min(rows, columns) < SMALLEST_SIDE or frames < 1:
        raise Unreadable(f"at {columns} × {rows} pixels it is too small to be a scan")
    if rows * columns > MOST_PIXELS:
        raise Unreadable(f"{columns:,} × {rows:,} is over the limit of {MOST_PIXELS:,} pixels")
    if frames > MOST_SLICES:
        raise Unreadable(f"{frames:,} frames are over the limit of {MOST_SLICES:,}")
    check_unpacked(rows * columns * frames * bytes_per_pixel)


def check_unpacked(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise Unreadable(f"it unpacks to over the limit of {MOST_UNPACKED_BYTES / 1024**3:g} GiB")


def reason_for(error: Exception) -> str:
    """Word an error without a library's own message, which may quote a patient's details."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"it cannot be opened: {error.strerror}"
    if isinstance(error, MemoryError):
        return "decoding it needs more memory than there is"
    return "it is damaged or incomplete and cannot be decoded; export it again"
