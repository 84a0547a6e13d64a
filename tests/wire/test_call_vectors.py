"""The marks of calls and of hidden values, held to the published vectors."""

import pytest

from _haymow_wire import calls, marks, placeholders
from support.vectors import vectors

VECTORS = vectors("calls")


@pytest.mark.parametrize("case", VECTORS["marks"], ids=lambda case: case["label"])
def test_a_label_has_these_fields(case):
    mark = calls.mark_in(["own", case["label"]])
    assert marks.is_mark(case["label"])
    assert (None if mark is None else mark._asdict()) == case["fields"]
    assert mark is None or calls.label_of(mark) == case["label"]


@pytest.mark.parametrize("case", VECTORS["hidden"], ids=lambda case: case["placeholder"])
def test_a_value_has_this_placeholder(case):
    hidden = placeholders.Hidden(case["kind"], case["value"], case["is_number"])
    assert hidden.placeholder(case["key"]) == case["placeholder"]
    assert placeholders.values_in([case["label"]]) == [hidden]


@pytest.mark.parametrize(
    "listed", ["[", "5", '[["email"]]', '[["E", "a", false]]', '[["card", "1,\\"x\\":2", true]]']
)
def test_a_list_that_is_not_well_formed_is_refused(listed):
    with pytest.raises(ValueError, match=r"\w"):
        placeholders.values_in([f"haymow:hidden:1:{listed}"])
