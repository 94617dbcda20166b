"""The recipes, read from docs/webhooks.md.

The payloads have the shape of Alertmanager's `webhook.Message`, version 4, and of GitHub's examples in
octokit/webhooks, with fewer fields. Their values are made up.
"""

import asyncio
import hashlib
import hmac
import json
import re
import shutil
import tomllib
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.bot.harness import OnSlack
from tests.bot.hooks.support import SECRET

MANUAL = (Path(__file__).parents[3] / "docs/webhooks.md").read_text(encoding="utf-8")
ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


@pytest.fixture
async def channel(hooks, purser, slack, monkeypatch):
    """Starts a gateway with every hook of the manual, and returns the channel that they answer in."""
    for name in ("ALERTS_SECRET", "GITHUB_HOOK_SECRET"):
        monkeypatch.setenv(name, SECRET)
    for block in re.findall(r"```toml\n(\[hooks.*?)```", MANUAL, re.DOTALL):
        purser.write_config(**tomllib.loads(block))
    await purser.start()
    return OnSlack(slack, "Ada", "C0123ABCD")


def notification(status, severity):
    labels = {"alertname": "DiskFull", "instance": "db1", "severity": severity}
    annotations = {"summary": "The disk is over 90% full"}
    alert = {
        "status": status,
        "labels": labels,
        "annotations": annotations,
        "startsAt": "2030-01-31T04:00:00.123Z",
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.example.com/graph",
        "fingerprint": "5d1c0e7a9b3f2468",
    }
    return {
        "receiver": "purser",
        "status": status,
        "alerts": [alert],
        "groupLabels": {"alertname": "DiskFull"},
        "commonLabels": labels,
        "commonAnnotations": annotations,
        "externalURL": "http://alertmanager.example.com",
        "version": "4",
        "groupKey": '{}:{alertname="DiskFull"}',
        "truncatedAlerts": 0,
    }


async def test_alertmanager(hooks, channel):
    for unwanted in (notification("resolved", "critical"), notification("firing", "info")):
        assert (await hooks.post(unwanted, name="alertmanager")).outcome == (200, "filtered")
    await hooks.post(firing := notification("firing", "critical"), name="alertmanager")
    [run] = await hooks.runs(1)
    assert hooks.payloads_of(run) == [firing]
    await channel.sees("Finished")


@pytest.mark.needs_program
@pytest.mark.skipif(not ALERTMANAGER, reason="Alertmanager is not installed")
async def test_a_real_alertmanager(hooks, purser, channel, tmp_path):
    (secret := tmp_path / "secret").write_text(f"{SECRET}\n")
    config = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1].replace("route:\n", "route:\n  group_wait: 0s\n")
    config = config.replace("https://purser.example.com", purser.url)
    (tmp_path / "alertmanager.yml").write_text(config.replace("/etc/alertmanager/purser-secret", str(secret)))
    options = ["--config.file=alertmanager.yml", "--storage.path=silences", "--web.listen-address=127.0.0.1:0"]
    process = await asyncio.create_subprocess_exec(
        ALERTMANAGER, *options, "--cluster.listen-address=", cwd=tmp_path, stderr=asyncio.subprocess.PIPE
    )
    try:
        await asyncio.wait_for(process.stderr.readuntil(b'msg="Listening on" address='), 60)
        address = (await process.stderr.readline()).decode().strip()
        expected = notification("firing", "critical")
        alerts = [{key: expected["alerts"][0][key] for key in ("labels", "annotations")}]
        async with hooks.session.post(f"http://{address}/api/v2/alerts", json=alerts) as response:
            assert response.status == 200
        [run] = await hooks.runs(1)
    finally:
        process.terminate()
        await process.communicate()
    [sent] = hooks.payloads_of(run)
    assert sent["commonLabels"] == expected["commonLabels"]
    assert sent.keys() >= expected.keys()
    assert sent["alerts"][0].keys() >= expected["alerts"][0].keys()
    await channel.sees("Finished")


def issue_event(action="opened", sender="User"):
    user = {"login": "reporter", "id": 7, "type": sender, "site_admin": False}
    issue = {
        "html_url": "https://github.com/example/app/issues/12",
        "number": 12,
        "title": "Crash on start",
        "user": user,
        "labels": [{"id": 1, "name": "bug", "default": True}, {"id": 2, "name": "café", "default": False}],
        "state": "open",
        "closed_at": None,
        "body": "1 + 1 & 100% of the time",
    }
    repository = {"id": 3, "name": "app", "full_name": "example/app", "private": False}
    return {"action": action, "issue": issue, "repository": repository, "sender": user}


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded"])
async def test_github(hooks, channel, content_type):
    async def deliver(event, payload, guid):
        text = json.dumps(payload, ensure_ascii=False)
        body = (text if content_type.endswith("json") else urlencode({"payload": text})).encode()
        headers = {
            "Content-Type": content_type,
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": f"00000000-0000-0000-0000-00000000000{guid}",
            "X-Hub-Signature-256": f"sha256={hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()}",
        }
        return (await hooks.post(name="github", data=body, headers=headers, token=None)).outcome

    assert await deliver("ping", {"zen": "A saying.", "hook_id": 1, "hook": {"events": ["issues"]}}, 1) == (200, "pong")
    assert await deliver("pull_request", issue_event(), 2) == (200, "filtered")
    assert await deliver("issues", issue_event("closed"), 3) == (200, "filtered")
    assert await deliver("issues", issue_event(sender="Bot"), 4) == (200, "filtered")
    assert await deliver("issues", issue_event(), 5) == (202, "accepted")
    assert await deliver("issues", issue_event(), 5) == (200, "duplicate")
    [run] = await hooks.runs(1)
    [line] = hooks.lines_of(run)
    assert line["event"] == "issues"
    assert line["payload"] == {
        "repository.full_name": "example/app",
        "issue.html_url": "https://github.com/example/app/issues/12",
        "issue.title": "Crash on start",
        "issue.body": "1 + 1 & 100% of the time",
        "issue.user.login": "reporter",
        "issue.labels.name": ["bug", "café"],
    }
    await channel.sees("Finished")
