from contextlib import ExitStack

import pytest

from tests.support.provider import Provider


@pytest.fixture(params=["openai", "openai-chat", "anthropic", "gemini", "ollama"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def on_text(request):
    return (lambda text: None) if request.param else None


@pytest.fixture
def serve(monkeypatch):
    """Start a loopback provider, and point every SDK at it."""
    with ExitStack() as stack:

        def start(script=None, **options):
            provider = stack.enter_context(Provider(script, **options))
            for name, value in provider.env.items():
                monkeypatch.setenv(name, value)
            return provider

        yield start
