import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from claude_flow.testing import Response


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


def test_spans_follow_the_conventions_and_hold_no_text(scripted_provider, run, spans, caplog):
    scripted_provider.script(Response("private dummy-gemini-key", 429), "A private answer")
    options = {"provider": "gemini", "model": "m", "retry_on_error": True, "enable_memory": True}
    with (
        caplog.at_level("DEBUG", "claude_flow"),
        trace.get_tracer("app").start_as_current_span("app"),
    ):
        assert run("A private task", **options).success

    failed, answered, agent, app = spans()
    assert [span.name for span in spans()] == ["chat m", "chat m", "invoke_agent coder", "app"]
    assert [failed.parent, answered.parent, agent.parent] == [agent.context] * 2 + [app.context]
    assert (failed.status.is_ok, failed.attributes["error.type"]) == (False, "rate_limit")
    assert answered.attributes[conventions.GEN_AI_USAGE_OUTPUT_TOKENS] == 20
    provider = conventions.GenAiProviderNameValues.GCP_GEMINI.value
    assert agent.attributes[conventions.GEN_AI_PROVIDER_NAME] == provider
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai")}
    assert used <= {value for value in vars(conventions).values() if isinstance(value, str)}

    for step in ("running coder", "recalled 0", "rate_limit", "accepted", "wrote 1", "success"):
        assert step in caplog.text
    everything = caplog.text + "".join(span.to_json() for span in spans())
    assert ("private" in everything, "dummy" in everything) == (False, False)
