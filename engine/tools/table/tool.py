"""SQL over the workspace's spreadsheets. It runs no code of the model's, so it needs no sandbox."""

import asyncio
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel, Field

from engine.files.paths import relative_name, resolve
from engine.files.sources.isolation import run_isolated
from engine.schema.provenance import Provenance
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tracing import literals
from engine.values import Refusal, Settings

Chart = Literal["bar", "barh", "line", "scatter", "pie"]

_QUERYING = (
    "Runs one DuckDB SELECT over CSV and XLSX files: FROM 'sources/a.csv' or FROM 'b.xlsx#Sheet'. "
    "DESCRIBE and SUMMARIZE work too."
)


class TableOptions(Settings):
    max_rows: int = Field(default=50, ge=1, le=1000)  # shown to the model; a saved file has them all
    seconds: float = Field(default=60, gt=0, le=600)
    memory_mb: int = Field(default=1536, ge=512)
    save: bool = True  # without it the tool is read-only


class Query(BaseModel):
    sql: str = Field(min_length=1, max_length=100_000)
    save_as: str = Field(default="", description="A .xlsx, .csv, .docx or .png (chart) file, sent to the person")
    chart: Chart | None = Field(default=None, description="Column 1 is x or the labels; the others are series")
    title: str = Field(default="", max_length=200)


class Table(Tool[Query]):
    name = "table"
    arguments = Query
    needs = "readers"
    Options = TableOptions

    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.description = _QUERYING + (" Can save the result as a file or chart." if options.save else "")
        self.read_only = not options.save
        self.deadline = options.seconds + 60  # later than the query's own limit, which gives the better message

    def schema(self) -> dict[str, object]:
        schema = super().schema()
        return schema if self.options.save else {**schema, "properties": {"sql": schema["properties"]["sql"]}}

    def risky(self, arguments: Query, context: ToolContext) -> bool:
        return False

    async def run(self, arguments: Query, context: ToolContext) -> Result:
        target = self._target(arguments, context)
        try:
            text, read = await run_isolated(
                "engine.tools.table.query:answer_and_files",
                context.workspace.absolute(),
                arguments.model_copy(update={"save_as": target}),
                self.options,
                seconds=self.options.seconds,
                memory=self.options.memory_mb << 20,
            )
        except Refusal as refusal:
            raise ToolError(f"The query failed. {refusal}") from None
        saved = (target,) if target else ()
        provenance = Provenance(
            kind="computed",
            read=read,
            wrote=saved,
            literals=await asyncio.to_thread(literals.in_query, arguments.sql),
            titles=(arguments.title,) if saved and arguments.title else (),
        )
        images = saved if target.lower().endswith(".png") else ()
        return Result(text, deliver=saved, images=images, provenance=provenance)

    def _target(self, arguments: Query, context: ToolContext) -> str:
        if not (arguments.save_as or arguments.chart):
            return ""
        if not self.options.save:
            raise ToolError("Files can't be saved here. Give only sql.")
        suffix = PurePosixPath(arguments.save_as).suffix.lower()
        if arguments.chart and suffix != ".png":
            raise ToolError("A chart needs save_as, ending in .png.")
        if suffix not in (".xlsx", ".csv", ".docx", ".png"):
            raise ToolError("save_as must end in .xlsx, .csv, .docx or .png.")
        resolve(context.workspace, arguments.save_as, writing=True)
        return relative_name(context.workspace, arguments.save_as)
