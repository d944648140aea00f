"""Why the source cannot be reached, in words that IT staff can act on."""

import socket
import ssl
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx

from shared.service.enrolment import clock_fault
from shared.service.records import now, spell_time
from shared.storage.home import Home
from target_site.service.membership import Membership, read_membership
from target_site.service.node import knock

# OpenSSL's X509_V_ERR numbers.
_NOT_YET_VALID, _EXPIRED, _OTHER_HOST, _OTHER_ADDRESS = 9, 10, 62, 64

Cause = TypeVar("Cause", bound=BaseException)


def connection_fault(home: Home, *, end_old_session: bool = False) -> str | None:
    """Ask the source now. None means that it answers, and knows this site."""
    membership = read_membership(home)
    try:
        if knock(home, end_old_session=end_old_session):
            return None
    except httpx.HTTPStatusError as error:
        return _explain_answer(error.response, membership.invitation.address)
    except httpx.HTTPError as error:
        return _explain_silence(error, membership)
    return (
        "Not enrolled: the source does not know this site's key, or has removed it. "
        "Send it node.pub, for `source-site hospitals enrol`."
    )


def _explain_answer(response: httpx.Response, address: str) -> str:
    if response.status_code == httpx.codes.UNAUTHORIZED and (fault := _clock(response)):
        return fault
    if response.status_code in (429, 500, 502, 503, 504):
        return (
            f"Unreachable: {address}, or a proxy on the way, answers {response.status_code}. "
            "The source may be restarting; if this lasts, tell it."
        )
    return _intercepted(f"with HTTP {response.status_code}", address)


def _clock(response: httpx.Response) -> str | None:
    try:
        theirs = parsedate_to_datetime(response.headers.get("date", ""))
        ours = datetime.fromisoformat(response.request.headers["flwr-timestamp"])
        return clock_fault((ours + response.elapsed - theirs).total_seconds())
    except (ValueError, TypeError):
        return None


def _intercepted(how: str, address: str) -> str:
    return (
        f"Blocking proxy: something answered {how} in the source's place, or altered the "
        f"request. Ask IT to allow POST requests to https://{address}/v1/fleet/, unchanged."
    )


def _explain_silence(error: httpx.HTTPError, membership: Membership) -> str:
    host, address = membership.invitation.host, membership.invitation.address
    if isinstance(error, httpx.ProxyError):
        return _explain_proxy(str(error), address)
    if isinstance(error, httpx.DecodingError):
        return _intercepted("with a page of its own", address)
    if rejected := _cause(error, ssl.SSLCertVerificationError):
        return _explain_certificate(rejected.verify_code, host)
    in_environment = getproxies().keys() & {"https", "all"} and not proxy_bypass(host)
    if membership.proxy or in_environment:
        return (
            f"Unreachable: the proxy does not answer, or drops the connection to {address}. "
            "Check its address, given by `target-site enrol --proxy` or HTTPS_PROXY."
        )
    what = f"{host} is not in DNS" if _cause(error, socket.gaierror) else f"{address} is silent"
    return (
        f"Unreachable: {what}. The source may be down, or a firewall may block it. "
        "If this hospital uses a proxy, name it with `target-site enrol --proxy`."
    )


def _explain_proxy(answer: str, address: str) -> str:
    if answer.startswith("407"):
        return (
            "Blocking proxy: it wants a user name and a password (407). "
            "Give them as `target-site enrol --proxy http://USER:PASSWORD@HOST:PORT`."
        )
    if answer.startswith("5"):
        return f"Unreachable: the proxy cannot reach {address} ({answer}). The source may be down."
    return f"Blocking proxy: it refuses {address} ({answer}). Ask IT to allow that host and port."


def _explain_certificate(code: int, host: str) -> str:
    clock = f"This machine's clock reads {spell_time(now())[:10]}."
    if code == _EXPIRED:
        return (
            f"Expired certificate: the source must renew it with `source-site certify`. {clock} "
            "If that is wrong, set the clock instead."
        )
    if code == _NOT_YET_VALID:
        return f"Wrong clock: the source's certificate is not valid yet. {clock} Set it right."
    if code in (_OTHER_HOST, _OTHER_ADDRESS):
        return f"Wrong certificate: it is not for {host}. Ask the source for a new invitation."
    return (
        "Wrong certificate: it is not from the source that invited this site. If the hospital's "
        "proxy inspects TLS, give its certificate with `target-site enrol --proxy-ca FILE`. "
        "Otherwise ask the source for a new invitation."
    )


def _cause(error: BaseException | None, kind: type[Cause]) -> Cause | None:
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error
