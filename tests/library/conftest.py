import pytest


@pytest.fixture(autouse=True)
def _no_output_is_formatted(monkeypatch):
    """Pulumi otherwise only warns, and gives its warning as the text."""
    monkeypatch.setenv("PULUMI_ERROR_OUTPUT_STRING", "true")
