import shutil
import sys
from contextlib import ExitStack

import pytest

from tests.service.deployment import Hospital, Source, wait_until
from tests.service.proxy import Proxy
from tests.support import require


@pytest.fixture(scope="session")
def nginx():
    found = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    require(found and sys.platform == "linux", "nginx on Linux is not installed")
    return found


@pytest.fixture(scope="module")
def source(nginx, tmp_path_factory):
    """One running source for a module's tests, each of which publishes what it needs."""
    with Source(tmp_path_factory.mktemp("source")) as source:
        yield source.start()


@pytest.fixture
def hospital(source, tmp_path):
    """Make hospitals, enrolled but not started. They are stopped and removed afterwards."""
    with ExitStack() as stack:

        def make(name="B", **route):
            made = stack.enter_context(Hospital(name, tmp_path / name, source))
            source.enrol(made)
            stack.callback(source.remove, made)
            wait_until(lambda: made.fault() is None, "the source admits it")
            made.accept(source, **route)
            return made

        yield make


@pytest.fixture
def proxy(source):
    with Proxy(source.port) as proxy:
        yield proxy
