"""Asks Telegram whether a person can write in a chat."""

from aiogram.methods import GetChat, GetChatMember

from channels.telegram.api import Api


async def may_post(api: Api, person: str, chat: str, seconds: int) -> bool:
    if not chat.startswith(("-", "@")):
        return chat == person
    member = await api.call(GetChatMember(chat_id=chat, user_id=int(person)), timeout=seconds)
    match member["status"]:
        case "creator":
            return True
        case "administrator":  # only a broadcast channel's administrators have this field
            return bool(member.get("can_post_messages", True))
        case "restricted":
            return bool(member.get("is_member") and member.get("can_send_messages"))
        case "member":  # a broadcast channel has no permissions, since its members only read
            about = await api.call(GetChat(chat_id=chat), timeout=seconds)
            return bool((about.get("permissions") or {}).get("can_send_messages"))
    return False
