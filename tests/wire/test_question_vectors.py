"""haymow's own code, held to the published vectors. They fix version 1: add to them, never edit."""

import pytest

import haymow
import haymow_guest as guest
from _haymow_wire import marks
from haymow.host._buffers._messages import to_messages, to_wit
from support.policies import to_guest, to_host
from support.vectors import vectors, wit_message

QUESTIONS = vectors("questions")


@pytest.mark.parametrize("case", QUESTIONS["marks"], ids=lambda case: case["label"])
def test_a_label_is_read_as_this_mark(case):
    label, question = case["label"], marks.question_in([case["label"]])
    assert (question and question._asdict()) == case["question"]
    assert marks.answer_in([label]) == case["answer"]
    assert marks.is_mark(label) == case["is_mark"]
    if question:
        assert marks.question_mark(*question) == label


@pytest.mark.parametrize("case", QUESTIONS["escapes"], ids=lambda case: case["label"])
def test_a_callers_label_reaches_a_component_so_and_comes_back(case):
    assert marks.escape(case["label"]) == case["pushed"]
    assert marks.unescape(case["pushed"]) == case["label"]


@pytest.mark.parametrize(
    "case", QUESTIONS["exchanges"], ids=lambda case: f"{case['interface']} {case['name']}"
)
def test_a_view_leads_to_exactly_this_prompt_and_answer(case):
    version, pushed, prompts = case["interface"], [], []

    def messages(name):
        return to_messages([wit_message(value, version) for value in case[name]], version)

    class Scripted(guest.Context):
        def push(self, message):
            pushed.append(message)

        def messages(self):
            assert {name: guest.setting(name) for name in QUESTIONS["variable"]} == QUESTIONS[
                "variable"
            ]
            return to_guest(messages("view"))

    def model(prompt):
        prompts.append([{"role": message.role, "text": message.text} for message in prompt])
        return case["reply"]

    with haymow.load(Scripted, sandbox=False).context(model=model) as context:
        assert context.messages() == messages("shown")
    assert prompts == [case["prompt"]]
    assert [to_wit(it, version) for it in to_host(pushed)] == [wit_message(case["answer"], version)]
    assert guest.Answer.of(*pushed).id == "title"
