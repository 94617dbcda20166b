"""A file that a person supplied, as prompts see it."""

from typing import Literal

from engine.schema.worded import Worded

MOST_SOURCES = 10  # a conversation keeps this many of the latest
MOST_PAGES_SHOWN = 20  # scanned pages in one prompt, from all its sources together


class Source(Worded):
    name: str
    kind: Literal["text", "table", "image"] = "text"
    text: str = ""  # all of the text when it is small, else its beginning
    complete: bool = True
    path: str | None = None  # the original, relative to the workspace, under `sources/`
    text_path: str | None = None  # the whole text as UTF-8, where the original is not that
    notes: tuple[str, ...] = ()  # what was left out or guessed, in our own words
    images: tuple[str, ...] = ()  # the paths of its scanned pages and photos, which a model sees in its place
    # Set if it comes from an earlier run: "given" to that run, or "made" by it, and so a model's own words.
    earlier: Literal["", "given", "made"] = ""

    @property
    def has_pictures(self) -> bool:
        return self.kind == "image" or bool(self.images)

    @property
    def files(self) -> list[str]:
        """The paths of all that is stored for it."""
        return [name for name in (self.path, self.text_path, *self.images) if name]
