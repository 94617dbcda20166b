"""Released names of `channels`, and what each is called now. `purser_common.renaming` explains the forms."""

RENAMED: dict[str, str] = {
    "channels.slack.cache": "channels.cache",
    "channels.slack.commands": "bot.compat.channels",
    "channels.telegram.api:MB": "channels.transfers:MB",
}
