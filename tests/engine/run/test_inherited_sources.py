"""What a follow-up has of the sources of the run before it."""

import pytest

from engine.schema.source import Source
from tests.engine.harness import text_of

pytestmark = pytest.mark.slow


async def test_a_scans_pages_are_passed_on_but_not_shown_again(rig):
    await rig.open()
    scan = Source(name="a.pdf", path="sources/a.pdf", text_path="sources/a.pdf.txt", images=("sources/a.pdf.1.jpg",))

    def as_an_upload_would(request):
        workspace = rig.workspace(request.headers["X-Purser-Run"])
        (workspace / "sources").mkdir(exist_ok=True)
        for name in scan.files:
            (workspace / name).write_text(name)
        return "Read."

    rig.model.on("execute", as_an_upload_would, "Again.")
    await rig.run(conversation_id="chat", sources=(scan,))
    await rig.run(conversation_id="chat")
    last = await rig.run(conversation_id="chat")

    answer, passed_on = last.sources
    assert (answer.earlier, passed_on.earlier) == ("made", "given")
    assert [(rig.workspace(last.id) / name).read_text() for name in passed_on.files] == scan.files
    assert "read_file shows its pictures: sources/earlier/a.pdf.1.jpg" in text_of(rig.model["execute"][-1])
    assert "can't see these images" not in text_of(rig.model["execute"][-1])
    assert "image_url" not in str(rig.model["execute"][-1].messages)
