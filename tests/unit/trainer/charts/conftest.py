import pytest
from chart_backends import BACKENDS, select_backend


@pytest.fixture(params=BACKENDS)
def backend_device(request, monkeypatch):
    """Runs the test once on each backend, and gives the device for the inputs."""
    return select_backend(request.param, monkeypatch)
