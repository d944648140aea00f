"""nginx: the only process that listens beyond loopback."""

from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from shared.service.processes import find_nginx
from shared.storage.files import write_file
from source_site.service.folder import ServiceFolder

Address = IPv4Address | IPv6Address


def configuration(address: Address, port: int, link_port: int) -> str:
    text = (Path(__file__).parent / "templates" / "nginx.conf").read_text()
    listen = f"[{address}]:{port} ipv6only=off" if address.version == 6 else f"{address}:{port}"
    text = text.replace("server 127.0.0.1:8000;", f"server 127.0.0.1:{link_port};")
    return text.replace("listen 0.0.0.0:8443 ", f"listen {listen} ")


def prepare_gateway(folder: ServiceFolder, text: str) -> list[str]:
    """Write the configuration, and return the command that runs it."""
    write_file(folder.state / "nginx.conf", text)
    return [find_nginx(), "-p", f"{folder.state}/", "-c", "nginx.conf", "-e", "stderr"]
