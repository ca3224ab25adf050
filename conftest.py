import signal

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _run_doctests_in_temporary_directory(request, tmp_path, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(tmp_path)


def pytest_sessionstart():
    # A background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
