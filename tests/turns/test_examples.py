import runpy
from types import SimpleNamespace

import pytest
from pydantic_ai import ModelHTTPError

from haymow.turns import Agent
from support.built import ROOT
from support.scripted import Scripted, call, results


def example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


middleware = example("middleware")


def test_two_boards_stay_apart_and_survive_a_restart(tmp_path, capsys):
    def ask(project, request):
        example("project_board").main([project, request, "--store", str(tmp_path / "boards.db")])
        return capsys.readouterr().out

    ask("barn", "Add: fix the roof")
    field = ask("field", "Add: mend the fence")
    assert "Added task 1." in field
    assert "roof" not in field
    assert "there is no task" in ask("barn", "Done: mend the fence")
    barn = ask("barn", "Done: fix the roof")
    assert "<title>fix the roof</title>\n      <done>true</done>" in barn


def test_the_middleware_example_retries_and_keeps_its_file(tracing, capsys):
    middleware.main(tracing)
    assert "Files: ['harvest.csv']" in capsys.readouterr().out
    first, page, _, delete, _, turn = tracing.spans
    assert first.attributes["haymow.measurements.retries"] == 1
    assert (page.name, page.status.is_ok) == ("execute_tool read_page", True)
    assert (delete.name, delete.attributes["app.refused"]) == ("execute_tool delete_file", True)
    assert 0 < turn.attributes["haymow.totals.usd"] < 0.5


@pytest.mark.parametrize(
    ("prices", "calls"), [({"scripted": {"input_mtok": 4000, "output_mtok": 0}}, 3), ({}, 1)]
)
def test_the_cap_stops_a_turn_that_has_spent_too_much_or_cannot_tell(thread, prices, calls):
    model = Scripted(*(call("more") for _ in range(5)))
    with pytest.raises(middleware.OverBudgetError):
        Agent(model, prices=prices, middleware=[middleware.spending_cap(1)]).run_sync(thread, "Go")
    assert len(model.requests) == calls


@pytest.mark.parametrize(("status", "calls"), [(503, 3), (429, 3), (400, 1)])
def test_retries_give_up_and_skip_what_cannot_pass(thread, status, calls):
    model = Scripted(*(ModelHTTPError(status, "scripted") for _ in range(10)))
    with pytest.raises(ModelHTTPError):
        Agent(model, middleware=[middleware.retries(pause=0)]).run_sync(thread, "Go")
    assert len(model.requests) == calls


def test_the_guard_refuses_only_once_outside_content_is_in_even_in_one_round(thread):
    deleted = []

    def delete(name: str) -> None:
        deleted.append(name)

    calls = [call("delete", name="a"), call("read_page", url="page"), call("delete", name="b")]
    guard = middleware.refuse_after_outside_content("delete")
    agent = Agent(Scripted(calls, "Done"), tools=[delete, middleware.read_page], middleware=[guard])
    agent.run_sync(thread, "Go")
    assert deleted == ["a"]
    assert [is_error for _, is_error in results(thread)] == [False, False, True]
