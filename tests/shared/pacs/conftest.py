import pytest

from shared.pacs import connection


@pytest.fixture(autouse=True)
def _no_pauses_and_no_credentials(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES_BEFORE_RETRY", (0, 0))
    for name in ("USERNAME", "PASSWORD", "TOKEN"):
        monkeypatch.delenv(f"CP3NET_PACS_{name}", raising=False)
