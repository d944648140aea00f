"""Notices a reply that was cut off, which dicomweb-client takes for a whole one."""

from collections.abc import Iterator
from email.message import Message
from typing import Any

from requests import Response

_MOST_BYTES_AFTER_END = 1024


class CutOff(Exception):
    """The reply ended before the PACS said that it was complete."""


def demand_whole_reply(response: Response, **_: object) -> None:
    """A `requests` hook. The error comes before the client can hand over a last, partial file."""
    header = Message()
    header["Content-Type"] = response.headers.get("Content-Type", "")
    boundary = header.get_boundary()
    if boundary is None:
        # Without a closing boundary, only HTTP's own framing can show that a file is whole.
        framed = {"content-length", "transfer-encoding"} & set(map(str.lower, response.headers))
        if header.get_content_subtype() in ("dicom", "related") and not framed:
            raise CutOff
        return
    end, read = f"--{boundary}--".encode(), response.iter_content

    def checked(*arguments: Any, **options: Any) -> Iterator[bytes]:
        tail, kept = b"", len(end) + _MOST_BYTES_AFTER_END
        for chunk in read(*arguments, **options):
            tail = (tail + chunk[-kept:])[-kept:]
            yield chunk
        if end not in tail:
            raise CutOff

    setattr(response, "iter_content", checked)  # noqa: B010
