"""nginx: the only process that listens beyond loopback."""

from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from jinja2 import StrictUndefined, Template

from shared.service.processes import find_nginx
from shared.storage.files import write_file
from source_site.service.folder import ServiceFolder


def configuration(address: IPv4Address | IPv6Address, port: int, link_port: int) -> str:
    text = (Path(__file__).parent / "templates" / "nginx.conf").read_text()
    listen = f"[{address}]:{port} ipv6only=off" if address.version == 6 else f"{address}:{port}"
    template = Template(text, undefined=StrictUndefined, keep_trailing_newline=True)
    return template.render(listen=listen, link_port=link_port)


def prepare_gateway(folder: ServiceFolder, text: str) -> list[str]:
    """Write the configuration, and return the command that runs it."""
    write_file(folder.state / "nginx.conf", text)
    return [find_nginx(), "-p", f"{folder.state}/", "-c", "nginx.conf", "-e", "stderr"]
