"""Markdown as a document for the person. It runs no code of the model's, so it needs no sandbox."""

from importlib.util import find_spec
from pathlib import PurePosixPath

from pydantic import BaseModel, Field

from engine.files.paths import relative_name, resolve
from engine.files.sources.isolation import run_isolated
from engine.files.writing.style import Paper
from engine.schema.provenance import Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.values import Refusal, Settings
from purser_common.extras import install_command

MAX_CHARS = 200_000


class DocumentOptions(Settings):
    paper: Paper = "a4"
    seconds: float = Field(default=60, gt=0, le=600)


class Document(BaseModel):
    save_as: str = Field(description="A .pdf, .docx or .pptx file")
    markdown: str = Field(max_length=MAX_CHARS)


class WriteDocument(Tool[Document]):
    name = "write_document"
    description = (
        "Makes a PDF, DOCX or PPTX from Markdown, and sends it to the person. Start with `# Title`; each `##` is a "
        "section or slide. Takes tables, workspace images, and charts: a ```chart KIND TITLE block of CSV, with a "
        "header, labels first, then numbers. KIND: bar, barh, line, scatter, pie. No emoji."
    )
    arguments = Document
    needs = "readers"
    repeatable = True
    Options = DocumentOptions

    def __init__(self, options: DocumentOptions) -> None:
        self.options = options
        self.deadline = options.seconds + 60  # later than the process's own limit, which gives the better message

    def risky(self, arguments: Document, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: Document, context: ToolContext) -> Result:
        resolve(context.workspace, arguments.save_as, writing=True)
        target = relative_name(context.workspace, arguments.save_as)
        suffix = PurePosixPath(target).suffix.lower()
        if suffix not in (".pdf", ".docx", ".pptx"):
            raise ToolError("save_as must end in .pdf, .docx or .pptx.")
        if suffix == ".pdf" and not find_spec("typst"):
            raise ToolError(
                "A PDF needs Purser's pdf extra. Save it as .docx, and tell the person that an admin can run: "
                + install_command("typst")
            )
        try:
            titles = await run_isolated(
                "engine.tools.document.saving:save",
                context.workspace.absolute(),
                target,
                arguments.markdown,
                self.options.paper,
                seconds=self.options.seconds,
            )
        except Refusal as refusal:
            raise ToolError(f"{target} was not made. {refusal}") from None
        provenance = Provenance(kind="typed", wrote=(target,), titles=titles)
        return Result(f"Saved {target}. It will be sent with the answer.", deliver=(target,), provenance=provenance)
