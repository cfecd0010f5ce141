import pytest


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("MESHBANDIT_HTTP_TOKEN", raising=False)
