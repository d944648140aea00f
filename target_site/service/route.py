"""The way to the source: through the site's proxy, to one address, for answers of bounded size."""

import ssl
from collections.abc import Iterator

import httpx

from shared.service.protocol import PIECE_BYTES
from target_site.service.membership import Membership

_SECONDS_OF_SILENCE = 30
_MOST_ANSWER_BYTES = 2 * PIECE_BYTES


def https_client(membership: Membership) -> httpx.Client:
    return httpx.Client(
        verify=membership.trust(),
        proxy=_proxy(membership),
        timeout=_SECONDS_OF_SILENCE,
        # A redirect could lead into the hospital's own network.
        follow_redirects=False,
        headers={"accept-encoding": "identity"},
        event_hooks={"response": [_bound]},
    )


def _proxy(membership: Membership) -> httpx.Proxy | None:
    if membership.proxy is None:
        return None
    if not membership.proxy.lower().startswith("https:"):
        return httpx.Proxy(membership.proxy)
    trust = ssl.create_default_context()
    if membership.proxy_authority:
        trust.load_verify_locations(cadata=membership.proxy_authority)
    return httpx.Proxy(membership.proxy, ssl_context=trust)


def _bound(response: httpx.Response) -> None:
    # We asked for no compression, and unpacking would get round the limit.
    response.headers.pop("content-encoding", None)
    if isinstance(response.stream, httpx.SyncByteStream):
        response.stream = _Bounded(response.stream)


class _Bounded(httpx.SyncByteStream):
    def __init__(self, stream: httpx.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            if (size := size + len(chunk)) > _MOST_ANSWER_BYTES:
                raise httpx.DecodingError("the answer is larger than any that the source gives")
            yield chunk

    def close(self) -> None:
        self._stream.close()
