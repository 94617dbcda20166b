"""Names the encoding of a text."""

from purser_common.language import phrase


def encoding_of(data: bytes) -> str | None:
    """The name of a codec, or None if the bytes are no text. Any but Unicode is a guess."""
    import chardet

    # All of it is looked at, as the first accent may be on the last line. With DOS and Mac code pages among the
    # candidates, short Windows files are taken for those.
    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)["encoding"]
    return "utf-8" if found == "ascii" else found


def drop_language_models() -> None:
    """Frees the 25 MB of models that chardet keeps after its first use. It reads them again when it needs them."""
    import chardet.models

    for function in vars(chardet.models).values():
        if hasattr(function, "cache_clear"):
            function.cache_clear()


def encoding_notes(encoding: str) -> list[str]:
    if encoding.lower().startswith("utf"):
        return []
    return [
        phrase(
            "It is not in Unicode, and was read as {encoding}. That is a guess, so accents and signs may be wrong.",
            encoding=encoding,
        )
    ]
