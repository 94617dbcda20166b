import base64
import json
import os
from urllib.parse import quote

import pytest
from sqlalchemy import create_engine, select

from engine.secrets import MASK, Masker, PersonalKeys
from engine.store.opening import open_store
from engine.store.tables import personal_keys
from engine.values import Refusal
from tests.fakes.slack import until

SECRET = 'sk-live/"quoted"+0123456789'


@pytest.fixture
def connection():
    engine = create_engine("sqlite://")
    with engine.connect() as opened:
        personal_keys.create(opened)
        yield opened
    engine.dispose()


@pytest.fixture
def keys(tmp_path):
    return PersonalKeys(tmp_path / "keys.key")


@pytest.mark.parametrize("form", [SECRET, quote(SECRET, safe=""), json.dumps(SECRET)[1:-1], SECRET.encode().hex()])
def test_a_secret_is_masked_in_its_usual_spellings(form):
    assert Masker([SECRET])(f"a {form} b") == f"a {MASK} b"
    assert Masker([SECRET]).finds(b"\xff" + form.encode())


@pytest.mark.parametrize("before", ["", "u", "u:", "me:"])
@pytest.mark.parametrize("after", ["", "\n"])
def test_a_secret_is_masked_inside_base64(before, after):
    masked = Masker([SECRET])(base64.b64encode(f"{before}{SECRET}{after}".encode()).decode())
    assert len(masked.replace(MASK, "")) <= 8


def test_a_longer_secret_goes_first_and_a_very_short_one_is_left():
    assert Masker(["abcdef", "abcdef-and-more", "the", ""])("the abcdef-and-more") == f"the {MASK}"


def test_text_that_is_being_written_shows_no_more_than_the_first_characters_of_a_secret():
    mask, text = Masker([SECRET]), f"Not sk-live!, but {SECRET} it is"
    drafts = [mask.unfinished(text[:end]) for end in range(len(text) + 1)]
    assert not any("but sk-liv" in draft for draft in drafts)
    assert drafts[-1] == f"Not sk-live!, but {MASK} it is"


def test_a_personal_key_is_stored_sealed_for_one_person_and_model(connection, keys, tmp_path):
    keys.put(connection, "t:1", "default", "sk-old")
    keys.put(connection, "t:1", "default", f" {SECRET}\n")
    assert PersonalKeys(tmp_path / "keys.key").get(connection, "t:1", "default") == SECRET
    assert not Masker([SECRET]).finds(connection.scalar(select(personal_keys.c.sealed)))
    assert keys.holders(connection) == [("t:1", "default")]
    assert os.name != "posix" or (tmp_path / "keys.key").stat().st_mode & 0o777 == 0o600
    for person, model in [("t:2", "default"), ("t:1", "other")]:
        with pytest.raises(Refusal, match=f"purser keys set {person} --model {model}"):
            keys.get(connection, person, model)
    assert [keys.remove(connection, "t:1", "default") for _ in range(2)] == [True, False]


@pytest.mark.parametrize("key", ["", " \n", "sk-one\nsk-two", "sk-abc…"])
def test_what_cannot_be_a_key_is_refused(connection, keys, key):
    with pytest.raises(Refusal, match="not an API key"):
        keys.put(connection, "t:1", "default", key)


def test_a_damaged_or_lost_key_file_is_explained(connection, keys, tmp_path):
    keys.put(connection, "t:1", "default", SECRET)
    (tmp_path / "keys.key").write_bytes(b"")
    with pytest.raises(Refusal, match="is damaged"):
        keys.get(connection, "t:1", "default")
    (tmp_path / "keys.key").unlink()
    with pytest.raises(Refusal, match="can no longer be decrypted"):
        keys.get(connection, "t:1", "default")


async def test_keys_stored_earlier_or_by_another_process_are_masked(keys, tmp_path):
    mask = Masker()
    async with open_store(tmp_path) as store, open_store(tmp_path) as elsewhere:
        await elsewhere.write(lambda connection: keys.put(connection, "t:1", "default", "sk-stored-earlier"))
        async with keys.masked_by(mask, store):
            assert mask("sk-stored-earlier") == MASK
            await elsewhere.write(lambda connection: keys.put(connection, "t:2", "default", SECRET))
            await until(lambda: mask(SECRET) == MASK, "the new key to be masked")


@pytest.mark.parametrize("text", ["approved", "telegram:101", "rm -rf /tmp/work", "100000"])
def test_ordinary_text_that_is_stored_as_a_key_stays_readable(connection, keys, text):
    keys.put(connection, "t:1", "default", text)
    keys.add_to(mask := Masker(), connection)
    assert mask(text) == text


def test_masking_skips_keys_that_cannot_be_decrypted_and_makes_no_key_file(connection, keys, tmp_path):
    keys.put(connection, "t:1", "default", "sk-under-the-lost-file")
    (tmp_path / "keys.key").write_bytes(b"")
    keys.add_to(mask := Masker(), connection)
    (tmp_path / "keys.key").unlink()
    keys.add_to(mask, connection)
    assert not (tmp_path / "keys.key").exists()

    keys.put(connection, "t:2", "default", SECRET)
    keys.add_to(mask, connection)
    assert mask(f"sk-under-the-lost-file {SECRET}") == f"sk-under-the-lost-file {MASK}"


def test_only_the_latest_two_values_of_a_rotating_secret_are_masked():
    mask, tokens = Masker(["a-lasting-secret"]), [f"access-token-{number}" for number in range(3)]
    mask.rotate("ben", "the-token-of-ben")
    for token in (*tokens, tokens[2]):
        mask.rotate("ada", token, "telegram")
    assert list(map(mask, tokens)) == [tokens[0], "[secret]", "[secret]"]
    assert mask("a-lasting-secret the-token-of-ben telegram") == "[secret] [secret] telegram"
