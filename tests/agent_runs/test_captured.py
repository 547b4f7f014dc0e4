"""Plain pytest-subprocess, on output captured from the real agentic-flow."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_flow import AgentError, AgentExecutor, SubprocessRunner
from claude_flow.agentic_flow.events import EventReader
from fixtures.capture import capture
from tests.support import ROOT

COMMAND = "agentic-flow"


def captured(name):
    return (ROOT / "fixtures" / f"{name}.jsonl").read_bytes()


def executor(**more):
    return AgentExecutor(command=COMMAND, runner=SubprocessRunner(), **more)


def test_the_fixtures_are_what_the_real_cli_prints(agentic_flow):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(inner) for key, inner in value.items()}
        return [shape(inner) for inner in value] if isinstance(value, list) else None

    def ending(stdout):
        return shape(json.loads(stdout.splitlines()[-1]))

    for name, stdout in capture():
        assert ending(stdout) == ending(captured(name)), name


def test_arguments_are_a_list_and_the_task_goes_by_stdin(fp):
    flags = "--agent coder --provider gemini --model m --temperature 0.0 --max-tokens 5"
    sent = []
    args = [
        COMMAND,
        *flags.split(),
        "--output-format",
        "text",
        "--agent-bytes",
        "16000",
        "--verbose",
        "--json",
    ]
    fp.register(args, stdout=captured("run-answer"), stdin_callable=sent.append)
    result = executor().execute(
        {"agent": "coder", "task": "$(id)", "provider": "gemini", "model": "m", "maxTokens": 5},
        temperature=0,
        outputFormat="text",
        verbose=True,
    )
    assert (result.output, result.tokens, sent) == ("Hello from café 雪.", 120, [b"$(id)"])


@pytest.mark.parametrize(
    ("name", "kind", "output"),
    [
        ("run-cut", "incomplete", "Hello fr"),
        ("run-empty", "empty", ""),
        ("run-401", "auth", ""),
        ("run-429", "rate_limit", ""),
        ("run-token-limit", "truncated", "Hello fr"),
    ],
)
def test_outcomes(fp, name, kind, output):
    fp.register([COMMAND, fp.any()], stdout=captured(name), returncode=int(kind != "truncated"))
    result = executor().execute(agent="coder", task="Hi")
    assert (result.error_kind, result.output, result.truncated) == (
        kind,
        output,
        kind == "truncated",
    )


@pytest.mark.parametrize(
    ("stdout", "stderr", "code", "kind"),
    [
        ("Completed!", "", 0, "protocol"),
        ('{"event":"text","text":5}\n{"event":"done"}\n', "", 0, "protocol"),
        ("", "TypeError: boom", 7, "crashed"),
        ("", "Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'x'", 1, "not_installed"),
        ("", "node: --import= is not allowed in NODE_OPTIONS", 9, "not_installed"),
    ],
)
def test_output_that_is_not_a_reply_is_never_a_success(fp, stdout, stderr, code, kind):
    fp.register([COMMAND, fp.any()], stdout=stdout, stderr=stderr, returncode=code)
    result = executor().execute(agent="coder", task="Hi")
    assert (result.error_kind, result.exit_code, result.stderr) == (kind, code, stderr)


def test_backoff_grows_and_has_jitter(fp, monkeypatch):
    waits = []
    monkeypatch.setattr("claude_flow.agentic_flow.retry.pause", lambda _, wait: waits.append(wait))
    fp.register([COMMAND, fp.any()], stdout=captured("run-429"), occurrences=6)
    for _ in range(2):
        executor().execute(agent="coder", task="Hi", retry_on_error=True)
    assert 0.5 <= waits[0] <= 1 <= waits[1] <= 1.5
    assert len(set(waits)) == 4


def test_the_subprocess_backend_retries_a_busy_database_and_checks_replies(fp, monkeypatch):
    monkeypatch.setattr("claude_flow.agentic_flow.retry.pause", lambda *_: None)
    fp.register([COMMAND, fp.any()], stdout='{"event":"error","kind":"busy"}')
    for name in ("init", "retrieve", "status", "consolidate"):
        fp.register([COMMAND, fp.any()], stdout=captured(f"reasoningbank-{name}"))
    fp.register([COMMAND, fp.any()], stdout='{"event":"done","data":{"totalMemories":"many"}}')

    bank = executor(memory_backend="agentic-flow")
    bank.initialize_memory()
    assert [lesson.id for lesson in bank.retrieve_memories("Add OAuth2", k=2)] == ["jwt"]
    assert bank.get_memory_stats()["totalMemories"] == 1
    assert bank.consolidate_memories().items_processed == 1
    with pytest.raises(AgentError, match="totalMemories"):
        bank.get_memory_stats()
    assert [call[2] for call in fp.calls][:3] == ["init", "init", "retrieve"]
    assert fp.calls[2][-5:] == ["--k", "2", "--min-confidence", "0.5", "--json"]


@given(st.lists(st.text()), st.integers(1, 40), st.binary().filter(lambda b: b"{" not in b))
def test_text_survives_any_cuts_noise_and_new_fields(pieces, size, noise):
    events = [{"event": "text", "text": piece, "new": 1} for piece in pieces] + [{"event": "done"}]
    wire = b"".join(
        noise + b"\n" + json.dumps(e, ensure_ascii=False).encode() + b"\n" for e in events
    )
    reader = EventReader()
    for start in range(0, len(wire), size):
        reader.feed(wire[start : start + size])
    assert (reader.text, reader.last.event) == ("".join(pieces), "done")


@given(st.binary())
def test_garbage_is_never_done(garbage):
    reader = EventReader()
    reader.feed(b'{"event"' + garbage)
    reader.close()
    assert reader.last.event == "error"
