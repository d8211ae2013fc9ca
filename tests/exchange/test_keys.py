import pytest

from fedloom.errors import InputError
from fedloom.exchange import keyring
from fedloom.exchange.keys import PrivateKey, PublicKey
from tests.support import people


def test_a_key_is_made_once_and_for_its_owner_only(tmp_path):
    key = keyring.make_key("Hôpital Nord", tmp_path)
    assert keyring.make_key("Hôpital Nord", tmp_path) == key
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600]


@pytest.mark.parametrize("mode", [0o640, 0o604])
def test_a_key_file_that_others_can_read_is_refused(tmp_path, mode):
    keyring.make_key("a", tmp_path)
    keyring.key_file("a", tmp_path).chmod(mode)
    with pytest.raises(InputError, match=r"Others can read the key file .*chmod 600"):
        keyring.private_key("a", tmp_path)


def test_a_private_key_shows_in_no_repr_and_no_error(monkeypatch):
    key = PrivateKey.generate()
    monkeypatch.setenv("FEDLOOM_KEY", key.text()[:-9])
    with pytest.raises(
        InputError, match="FEDLOOM_KEY is not a private key: it is cut short"
    ) as raised:
        keyring.private_key("a")
    assert key.text()[20:40] not in str(raised.value)
    assert repr(key) == "PrivateKey()"


def test_a_public_key_survives_the_line_breaks_of_a_mail():
    public = PrivateKey.generate().public
    text = public.text()
    assert (
        PublicKey.parse("\r\n ".join(text[at : at + 70] for at in range(0, len(text), 70)))
        == public
    )


def test_missing_shared_and_mismatched_keys_are_named(tmp_path):
    federation = keyring.with_keys(people.federation(), tmp_path)
    with pytest.raises(InputError, match="no public key for 'coordinator', 'a', 'b', 'c'"):
        keyring.public_keys(people.federation())
    twins = federation.sites | {"b": federation.sites["a"]}
    with pytest.raises(InputError, match="same public key"):
        keyring.public_keys(federation.model_copy(update={"sites": twins}))
    directory = keyring.public_keys(federation)
    with pytest.raises(InputError, match="Site 'a' was given a private key that does not belong"):
        keyring.matching_private_key("a", {"a": directory["b"]}, tmp_path)
