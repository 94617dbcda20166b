import json
from typing import get_args

import pytest

from engine import events
from engine.requester import Requester
from engine.schema import question as kinds
from engine.schema.limit import Limit
from engine.schema.messages import ToolCall

COMMON = {"id": "q", "requester": Requester(person="test:1"), "expires_at": 5.0}
CAP = Limit(scope="run", account="run:a", ceiling=10)
CALL = ToolCall(id="c", name="shell", arguments="{}")
EXAMPLES = {
    "cap": (kinds.CapQuestion, {"limit": CAP, "amount": 10}),
    "pause": (kinds.PauseQuestion, {"limit": CAP}),
    "limit": (kinds.LimitQuestion, {"limit": Limit(scope="total_daily", account="total_daily:2030-01-31", ceiling=1)}),
    "consent": (kinds.ConsentQuestion, {"call": CALL}),
    "input": (kinds.InputQuestion, {"call": CALL, "text": "Which?", "options": ("a", "b")}),
    "sign_in": (kinds.SignInQuestion, {"call": CALL}),
    "account": (kinds.AccountQuestion, {"call": CALL}),
}


@pytest.mark.parametrize("kind", get_args(kinds.Kind))
def test_a_question_is_of_its_kinds_class_however_it_is_made(kind):
    own_class, fields = EXAMPLES[kind]
    built = events.Question(kind=kind, **COMMON, **fields)
    stored = events.Asked(question=built).model_dump_json()

    assert (type(built), isinstance(built, events.Question), bool(built.choices)) == (own_class, True, True)
    assert built == own_class(**COMMON, **fields)
    assert built == events.decode("Asked", 1, stored).question
    assert built == events.Question.model_validate_json(built.model_dump_json())
    assert json.loads(stored)["question"].keys() >= events.Question.model_fields.keys()


def test_a_question_without_the_details_of_its_kind_can_still_be_built_and_read():
    bare = events.Question(kind="cap", **COMMON)
    assert (bare.kind, bare.limit, bare.call) == ("cap", None, None)
    assert events.Question.model_validate_json(bare.model_dump_json()) == bare


def test_the_tags_and_the_union_list_the_same_kinds():
    assert {each.model_fields["kind"].default for each in get_args(kinds.AnyQuestion)} == set(get_args(kinds.Kind))


def test_an_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="kind"):
        events.Question(kind="riddle", **COMMON)
