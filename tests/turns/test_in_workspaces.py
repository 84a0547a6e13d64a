import asyncio

import pytest
from pydantic import BaseModel

import haymow
from haymow.turns import Agent, tool
from haymow.workspaces import Instance, Workspace
from support.scripted import Scripted, at, call, results, texts


class Args(BaseModel):
    project: str


class Board(BaseModel):
    tasks: list[str] = []


class Report(BaseModel):
    open_tasks: int


@pytest.fixture
def board():
    board = Workspace(type="board", schema=Args, memory=Board, render=lambda m: f"Tasks: {m.tasks}")

    @board.action
    def add_task(instance: Instance[Args, Board], title: str) -> None:
        instance.update(lambda memory: memory.tasks.append(title))

    return board


@pytest.fixture
def barn(board, threads):
    return board.open(threads, {"project": "barn"})


@pytest.fixture
def reports(board):
    delivered = []

    @board.output
    async def report(instance, report: Report) -> None:
        delivered.append((instance.id, report))

    return delivered


def test_memory_is_rendered_afresh_for_each_call_and_never_stored(board, barn, threads):
    model = Scripted(call("add_task", title="roof"), "Added", "Nothing")
    agent = Agent(model, instructions="Be brief.")
    agent.run_sync(barn, "Add it")
    agent.run_sync(board.open(threads, {"project": "field"}), "List")
    assert model.saw(0) == ["Be brief.", "Tasks: []", "Add it"]
    assert model.saw(1) == ["Be brief.", "Tasks: ['roof']", "Add it", "add_task", "Done."]
    assert model.saw(2) == ["Be brief.", "Tasks: []", "List"]
    assert texts(barn.thread.history()) == ["Add it", "", "", "Added"]


def test_an_action_is_offered_only_in_its_workspace(barn, threads, thread):
    chat = Workspace(type="chat", schema=Args, memory=Board).open(threads, {"project": "barn"})
    model = Scripted("Hi", "Hi", call("add_task", title="roof"), "Sorry")
    agent = Agent(model, tools=[tool(lambda: 1, name="clock")])
    for target in (barn, thread, chat):
        agent.run_sync(target, "Hi")
    assert list(map(list, model.offered[:3])) == [["clock", "add_task"], ["clock"], ["clock"]]
    assert list(model.offered[0]["add_task"].parameters_json_schema["properties"]) == ["title"]
    assert "no tool named 'add_task'" in results(chat.thread)[0][0]


def test_an_action_that_shares_a_tools_name_is_refused_before_anything_is_stored(barn):
    with pytest.raises(ValueError, match="named 'add_task'"):
        Agent(Scripted(), tools=[tool(lambda: 1, name="add_task")]).run_sync(barn, "Hi")
    assert barn.thread.history() == []


def test_an_action_can_label_its_results_either_way(board, barn):
    @board.action(labels=["outside"])
    @tool(labels=["mail"])
    def read(instance: Instance[Args, Board]) -> str:
        return instance.args.project

    turn = Agent(Scripted(call("read"), "Done")).run_sync(barn, "Go")
    assert (results(barn.thread), turn.labels()) == ([("barn", False)], ["mail", "outside"])


def test_a_sent_input_is_answered_by_a_run_without_one(board, barn):
    @board.input(labels=["outside"])
    def mail(text: str) -> str:
        return text

    agent = Agent(Scripted("One", "Two"))
    agent.run_sync(barn, "Hi")
    barn.send(mail, "Mow", principal="bo")
    turn = agent.run_sync(barn)
    assert (turn.response.text, turn.acting_for(), turn.labels()) == ("Two", "bo", ["outside"])


def test_a_valid_output_goes_to_its_handler_once_and_ends_the_turn(barn, reports):
    model = Scripted(
        call("report", open_tasks="few"), ["Here.", call("report", open_tasks=2)], "Hi"
    )
    agent = Agent(model)
    turn = agent.run_sync(barn, "Report")
    assert (turn.response.text, turn.response.content[1].args) == ("Here.", {"open_tasks": 2})
    assert [is_error for _, is_error in results(barn.thread)] == [True, False]
    history = barn.thread.history()
    assert agent.run_sync(barn).response == turn.response
    assert (barn.thread.history(), model.replies) == (history, ["Hi"])
    assert agent.run_sync(barn, "Thanks").response.text == "Hi"
    assert reports == [("board:project=barn", Report(open_tasks=2))]


def test_calls_beside_an_output_still_run(barn, reports):
    model = Scripted([call("report", open_tasks=1), call("add_task", title="roof")])
    Agent(model).run_sync(barn, "Go")
    assert (len(reports), barn.memory.tasks) == (1, ["roof"])


def test_an_output_that_middleware_rewrites_is_not_stored_as_a_second_call(barn, reports):
    async def sign(turn, call_next):
        await call_next(turn)
        turn.response = turn.response.model_copy(update={"content": [*turn.response.content, "Bo"]})

    agent = Agent(Scripted(call("report", open_tasks=1), "Hi"), middleware=[at("turn", sign)])
    assert agent.run_sync(barn, "Go").response.content[0].name == "report"
    agent.run_sync(barn, "Thanks")
    assert results(barn.thread) == [("Done.", False)]
    assert texts(barn.thread.history()) == ["Go", "", "", "Bo", "Thanks", "HiBo"]


def test_a_handler_may_leave_out_the_instance(board, barn):
    @board.action
    def untyped(barn, title):
        return f"{barn.id} {title}"

    @board.action
    def never_imported(barn: "haymow.workspaces.Instance") -> str:
        return barn.id

    @board.action
    def clock() -> str:
        return "noon"

    @board.output
    def report(report: Report) -> int:
        return report.open_tasks

    calls = [call("untyped", title="a"), call("never_imported"), call("clock")]
    Agent(Scripted([*calls, call("report", open_tasks=2)])).run_sync(barn, "Go")
    assert [text for text, _ in results(barn.thread)] == [f"{barn.id} a", barn.id, "noon", "2"]


def test_an_instance_that_was_opened_in_async_threads_runs_a_turn():
    class Notes(BaseModel):
        texts: list[str] = []

    notes = Workspace(type="notes", schema=Notes, memory=Notes)

    @notes.action
    def note(instance, text: str) -> None:
        instance.update(lambda memory: memory.texts.append(text))

    async def main():
        async with haymow.AsyncThreads(":memory:") as threads:
            instance = await asyncio.to_thread(notes.open, threads, {}, scope="ada")
            await Agent(Scripted(call("note", text="hay"), "Noted.")).run(instance, "Note it.")
            thread = await threads.open(instance.id, scope="ada")
            return instance.memory.texts, len(await thread.history())

    assert asyncio.run(main()) == (["hay"], 4)
