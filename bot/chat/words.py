"""The words that mean something when they are sent alone. Those of every language count in every chat."""

import unicodedata

# These are the command `stop` wherever a channel reads a bare word as a command.
STOP_COMMANDS = (
    "stop",
    *("stopp", "stoppen", "halt", "anhalten", "aufhören", "hör auf"),
    *("para", "parar", "detente", "detener", "basta"),
    *("стоп", "стой", "остановись", "останови", "остановить", "хватит", "прекрати"),
    *("停", "停止", "停下", "停下来", "停一下"),
)
# The further ones could also answer a question, which then comes first: "alto" means "high" too.
STOP_WORDS = (
    *STOP_COMMANDS,
    "cancel",
    *("abbrechen", "abbruch"),
    *("cancela", "cancelar", "alto"),
    *("отмена", "отмени", "отменить"),
    "取消",
)
NEVER_MIND = (
    *("never mind", "nevermind"),
    *("egal", "vergiss es"),
    *("no importa", "olvídalo", "déjalo"),
    *("неважно", "не надо", "забудь"),
    *("算了", "不用了"),
)
YES_OR_NO = (
    *("yes", "no", "ok"),
    *("ja", "nein"),
    *("sí", "si", "vale"),
    *("да", "нет", "ок", "хорошо"),
    *("是", "是的", "好", "好的", "可以", "对", "不", "不是", "不要", "否"),
)
# What people type when they should press a button.
BUTTON_WORDS = (
    *("approve", "allow", "deny", "continue"),
    *("genehmigen", "freigeben", "erlauben", "zulassen", "ablehnen", "weiter", "fortsetzen", "fortfahren"),
    *("aprobar", "apruebo", "permitir", "denegar", "rechazar", "continuar", "continúa"),
    *("одобрить", "одобряю", "разрешить", "разрешаю", "запретить", "отклонить", "продолжить", "продолжай"),
    *("批准", "同意", "允许", "拒绝", "继续"),
)


def bare(text: str) -> str:
    """A short message as the lists above spell it: in lower case, and without the marks that end a sentence."""
    return unicodedata.normalize("NFKC", text).lower().lstrip("¡").rstrip(".!。 ")
