"""A hospital's HTTPS proxy that can block, inspect or slow. It leads to one loopback port only."""

import base64
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress
from datetime import timedelta

from source_site.service.certificates import issue, new_authority


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.destination = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.refusal = None
        """A status line with which to answer CONNECT."""
        self.login = None
        self.page = None
        """While inspecting, a whole response to give in the source's place."""
        self.bits_per_second = None
        self.allowance = float("inf")
        """The link stalls once this many bytes have come down."""
        self.largest_answer = float("inf")
        self.downloaded = 0
        self.uploads = []
        """What went up each connection; plain text while inspecting."""
        self.contexts = None
        self.link, self.free_at = threading.Lock(), 0

    def inspect(self, folder, source_authority):
        """Decrypt all traffic. Returns the file with the proxy's own authority."""
        authority = new_authority()
        forged = issue(authority, ["127.0.0.1"], timedelta(days=1))
        (folder / "proxy.pem").write_text(forged.secret_pem)
        (folder / "proxy-ca.pem").write_text(authority.public_pem)
        inward = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        inward.load_cert_chain(folder / "proxy.pem")
        self.contexts = inward, ssl.create_default_context(cadata=source_authority)
        return folder / "proxy-ca.pem"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.allowance = float("inf")
        self.shutdown()
        self.server_close()


class _Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, request = self.server, self.request.recv(65536)
        refusal = proxy.refusal
        if proxy.login and base64.b64encode(proxy.login.encode()) not in request:
            refusal = "407 Proxy Authentication Required"
        if not request.startswith(b"CONNECT 127.0.0.1:%d " % proxy.destination[1]):
            refusal = "403 Forbidden"
        self.request.sendall(f"HTTP/1.1 {refusal or '200 OK'}\r\n\r\n".encode())
        if refusal:
            return
        with suppress(OSError), socket.create_connection(proxy.destination) as far:
            if not proxy.contexts:
                self._relay(self.request, far)
                return
            inward, outward = proxy.contexts
            with (
                inward.wrap_socket(self.request, server_side=True) as near,
                outward.wrap_socket(far, server_hostname="127.0.0.1") as secure,
            ):
                self._relay(near, secure)

    def _relay(self, near, far):
        proxy, upload = self.server, bytearray()
        proxy.uploads.append(upload)
        answer = 0
        for end in (near, far):
            end.setblocking(False)
        while True:
            for end in select.select([near, far], [], [])[0]:
                try:
                    data = end.recv(65536)
                except ssl.SSLWantReadError:
                    continue
                if not data:
                    return
                if end is near:
                    upload += data
                    answer = 0
                    self._send(*((near, proxy.page) if proxy.page else (far, data)))
                elif (answer := answer + len(data)) > proxy.largest_answer:
                    return
                else:
                    self._delay(len(data))
                    self._send(near, data)

    def _delay(self, size):
        proxy = self.server
        while proxy.downloaded >= proxy.allowance:
            time.sleep(0.1)
        # One link for all of a hospital's connections.
        with proxy.link:
            proxy.downloaded += size
            seconds = 8 * size / proxy.bits_per_second if proxy.bits_per_second else 0
            proxy.free_at = max(proxy.free_at, time.monotonic()) + seconds
            due = proxy.free_at
        time.sleep(max(0, due - time.monotonic()))

    @staticmethod
    def _send(end, data):
        end.setblocking(True)
        end.sendall(data)
        end.setblocking(False)
