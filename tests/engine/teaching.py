"""What the tests of feedback, skills and learning share."""

from engine.model.scripted import calling
from engine.run import feedback
from engine.skills import library, reports, review
from engine.skills.format import compose, parse
from engine.skills.reports import Evaluation, Safety
from tests.engine.harness import ADMIN, ALICE, PASS, node, plan, text_of, tools_of

GUIDED = node("a") | {"task": "Compare the prices of two products", "guidance": "Put the prices in a table"}
BOUND = node("a") | {"skill": "compare-prices"}


def skill(instructions="Use a price table.", name="compare-prices", files=None):
    return parse(compose(name, "Compare the prices of products.", instructions).text, files)


def publish(db, content):
    version = review.submit(db, ADMIN, content)
    for report in (Safety, Evaluation):
        reports.record(db, version, report(digest=version.digest))
    return review.approve(db, ADMIN, version.name, version.number)


def states(db):
    return {version.label: version.state for version in library.search(db)}


async def accepted(rig, *nodes, objective="Do the work"):
    rig.model.on("plan", plan(*(nodes or [GUIDED])))
    run = await rig.run(objective)
    await rig.write(lambda db: feedback.accept(db, run.id, ALICE))
    return run


def learner(
    instructions="Use a price table.", *, work=lambda request: "Replayed", judge=lambda request: PASS, safe=PASS
):
    """A model for all that learning asks."""

    def reply(request):
        if "submit_skill" in tools_of(request):
            described = {"name": "compare-prices", "description": "Compare the prices of products."}
            return calling("submit_skill", **described, instructions=instructions)
        if "You review a skill" in text_of(request):
            return safe
        return judge(request) if "submit_verdict" in tools_of(request) else work(request)

    return reply
