from tests.fakes.provider import call

HANDBOOK = b"# Parking\n\nA car goes in bay 4.\n\n# Leave\n\nParental leave is 17 weeks.\n"


def offered(seen):
    return "search_library" in [tool["function"]["name"] for tool in seen.asked.get("tools", ())]


async def add(person, name="handbook.md", content=HANDBOOK, caption="/library add"):
    await person.upload(name, content, caption)
    return await person.sees(name)


async def searched(purser, person, query):
    """What the chat agent is given when it searches in this person's chat."""
    provider, before = purser.provider, len(purser.provider.seen(stage="chat"))
    provider.next(call("search_library", query=query), "Done", stage="chat")
    await person.say("look it up")
    result = (await provider.arrival(before + 2, stage="chat")).last
    await purser.settle()
    return result
