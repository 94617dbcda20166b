"""A hook's section of the config, and its filter."""

import pytest
import tomlkit

from bot.actions.hooks import payloads
from bot.config import loading
from bot.config.hooks import HookSettings
from engine.values import Refusal
from tests.bot.hooks.support import ALERTS

PAYLOAD = {
    "status": "firing",
    "count": 1,
    "draft": False,
    "ref": "refs/tags/v1",
    "tags": ["db", "eu"],
    "alerts": [{"labels": {"severity": "info"}}, {"labels": {"severity": "page", "app.kubernetes.io/name": "api"}}],
}


@pytest.mark.parametrize(
    ("name", "changes", "complaint"),
    [
        ("Alerts!", {}, "hooks.Alerts!: a name has"),
        ("a", {"secret": "short"}, "hooks.a.secret: should be at least 16"),
        ("a", {"objective": " "}, "hooks.a.objective: should say"),
        ("a", {"objective": "x" * 40_000}, "hooks.a.objective: it is longer"),
        ("a", {"to": "-1001"}, "hooks.a.to: should be a channel and a chat"),
        ("a", {"to": "slack:C1"}, "hooks.a.to: the config has no [slack] section"),
        ("a", {"to": "telegram:-1, -2"}, "hooks.a.to: should name one chat"),
        ("a", {"managers": [101]}, "hooks.a.managers: should be people"),
        ("a", {"managers": ["telegram:@ben"]}, "hooks.a.managers: telegram:@ben is not the id of a person"),
        ("a", {"filter": "status == firing"}, "hooks.a.filter: should be a table"),
        ("a", {"ignore": {"status": []}}, "hooks.a.ignore: should give status"),
        ("a", {"monthly_usd": -1}, "hooks.a.monthly_usd"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, changes, complaint):
    config = {"data_dir": "data", "telegram": {"token": "7000:abc"}, "hooks": {name: ALERTS | changes}}
    (path := tmp_path / "config.toml").write_text(tomlkit.dumps(config))
    with pytest.raises(Refusal) as refusal:
        loading.load(path, needs_model=False)
    assert complaint in str(refusal.value)


@pytest.mark.parametrize(
    ("condition", "is_met"),
    [
        ({"status": "firing"}, True),
        ({"status": "Firing"}, False),
        ({"status": ["resolved", "firing"]}, True),
        ({"count": "1"}, True),
        ({"count": True}, False),
        ({"draft": False}, True),
        ({"ref": "refs/tags/*"}, True),
        ({"ref": "refs/heads/*"}, False),
        ({"tags": "eu"}, True),
        ({"alerts.labels.severity": "page"}, True),
        ({"alerts": {"labels": {"severity": "page"}}}, True),
        ({"alerts.labels.app.kubernetes.io/name": "api"}, True),
        ({"status.deeper": "*"}, False),
        ({"missing": "*"}, False),
    ],
    ids=str,
)
def test_a_condition_lets_through_as_a_filter_what_it_keeps_out_as_ignore(condition, is_met):
    for key, is_wanted in (("filter", is_met), ("ignore", not is_met)):
        hook = HookSettings.model_validate(ALERTS | {key: condition})
        assert (payloads.why_unwanted(hook, "", PAYLOAD) is None) == is_wanted


@pytest.mark.parametrize(
    ("events", "is_wanted"),
    [(["*"], True), (["Pull_Request_Review"], True), (["push", "pull_request*"], True), (["pull_request"], False)],
    ids=str,
)
def test_events_ignore_capitals_and_take_a_star(events, is_wanted):
    hook = HookSettings.model_validate(ALERTS | {"events": events})
    assert (payloads.why_unwanted(hook, "pull_request_review", PAYLOAD) is None) == is_wanted


def test_fields_choose_from_a_payload_unless_it_has_none_of_them():
    hook = HookSettings.model_validate(ALERTS | {"fields": ["count", "alerts.labels.severity", "missing"]})
    assert payloads.kept(hook, PAYLOAD) == '{"count":1,"alerts.labels.severity":["info","page"]}'
    assert payloads.kept(hook, {"other": 1}) == '{"other":1}'
