import pytest

from claude_flow import AgentExecutor, ProviderManager
from claude_flow.testing import Response

RULE = "Table names start with shop_."


def check(result):
    return "shop_" in result.output, RULE


def obedient(call):
    return "CREATE TABLE shop_x" if RULE in call.prompt else "CREATE TABLE x"


def test_the_correction_is_what_the_next_task_recalls(model, run, notes):
    model.script(lambda request: Response(obedient(request), tokens=(1000, 100)))
    options = {"verify": check, "attempts": 3, "enable_memory": True}
    first = run("Create a table of customers", **options)
    second = run("Create a table of invoices", **options)

    assert (first.success, first.attempts, first.rejections) == (True, 2, [RULE])
    assert (first.tokens, first.cost) == (2200, pytest.approx(0.006))
    asked, answered, told = (each["content"] for each in model.requests[1].body["messages"])
    assert (asked, answered) == ("Create a table of customers", "CREATE TABLE x")
    assert told.endswith(f"> {RULE}")
    assert (second.verified, second.attempts) == (True, 1)
    assert model.requests[2].prompt.count(RULE) == 1
    assert notes.stats()["by_type"] == {"error": 1, "result": 2}


def test_a_restarted_job_knows_what_was_tried(fake_agent, bank):
    fake_agent.answer("Try a lock")
    options = {"agent": "coder", "task": "Fix the upload race", "enableMemory": True}
    failed = AgentExecutor().execute(options, verify=lambda result: (False, "It deadlocks"))
    assert (failed.success, failed.error_kind, failed.output) == (
        False,
        "verification",
        "Try a lock",
    )
    assert (failed.memory_verdict, bank.list()[0].confidence) == ("failure", 0.5)

    AgentExecutor().execute(options, verify=lambda result: (False, "It starves readers"))
    AgentExecutor().execute(options)
    assert "It deadlocks" in fake_agent.prompts[-1]
    assert fake_agent.prompts[-1].count("It starves readers") == 1


def test_passing_at_once_keeps_the_correction(fake_agent, run, bank, notes):
    fake_agent.answer(obedient)
    for _ in range(5):
        run("Create a table of customers", verify=check, attempts=2, enable_memory=True)
    [lesson] = bank.list()
    assert (lesson.content.count(RULE), lesson.runs, notes.stats()["total"]) == (1, 5, 2)


def test_a_command_gets_the_answer_on_stdin_and_no_shell(fake_agent, run, project):
    (project / "check.sh").write_text(
        'grep -q good && exit 0; echo "want good, not $1" >&2; exit 1'
    )
    fake_agent.answer("bad", "good")
    result = run(verify="sh check.sh '$(touch oops)'", attempts=2)
    assert (result.success, result.rejections) == (True, ["want good, not $(touch oops)"])
    assert not (project / "oops").exists()


@pytest.mark.parametrize("verify", [lambda result: 1 / 0, lambda result: None, "no-such-program"])
def test_a_broken_check_keeps_the_answer_and_teaches_nothing(fake_agent, run, bank, verify):
    result = run(verify=verify, attempts=3, enable_memory=True)
    assert (result.error_kind, result.output, result.attempts) == ("verifier_error", "Done.", 1)
    assert bank.list() == []


@pytest.mark.slow
def test_a_slow_command_is_held_to_the_deadline(fake_agent, run):
    result = run(verify="sleep 60", timeout=1000)
    assert (result.error_kind, result.output) == ("timeout", "Done.")


def test_an_outage_does_not_use_up_attempts_or_lose_the_last_answer(fake_agent, run):
    fake_agent.answer("wrong").fail("auth")
    result = run(verify=check, attempts=5)
    assert (result.error_kind, result.output, len(fake_agent.calls)) == ("auth", "wrong", 2)


def test_an_answer_that_was_never_judged_is_not_learned_as_wrong(fake_agent, run, bank):
    fake_agent.answer("wrong").fail("incomplete", output="shop_ but cut")
    result = run(verify=check, attempts=2, enable_memory=True)
    assert (result.output, result.verified) == ("shop_ but cut", None)
    assert bank.list()[0].content == f"What went wrong: {RULE}\nRejected answer: wrong"


def test_a_stream_shows_only_the_final_attempt(fake_agent):
    fake_agent.answer(obedient)
    stream = AgentExecutor().stream(agent="coder", task="Hi", verify=check, attempts=2)
    assert list(stream) == ["CREATE TABLE shop_x"]


class TestCostCap:
    def test_attempts_stop_before_they_pass_it(self, fake_agent, run):
        fake_agent.answer("wrong", cost=0.2)
        result = run(verify=check, attempts=9)
        assert (result.error_kind, result.attempts, result.cost) == ("cost_limit", 2, 0.4)

    def test_a_cap_in_the_settings_bounds_or_refuses_the_first_call(self, fake_agent, run):
        ProviderManager().update({"optimization.maxCostPerTask": 0.003})
        run()
        assert 290 <= int(fake_agent.calls[0].option("--max-tokens")) < 300  # At $10 a million.
        assert run("word " * 2000).error_kind == "cost_limit"
        assert len(fake_agent.calls) == 1

    def test_null_turns_it_off(self, fake_agent, run):
        ProviderManager().update({"optimization.maxCostPerTask": None})
        fake_agent.answer("wrong", cost=1)
        assert run(verify=check, attempts=3).cost == 3

    def test_an_unknown_price_is_a_warning(self, fake_agent, run):
        ProviderManager().update({"optimization.maxCostPerTask": 0.003})
        fake_agent.answer("Done.", tokens=(5, 5))
        assert "No price is known" in run(model="unlisted").warnings[0]
