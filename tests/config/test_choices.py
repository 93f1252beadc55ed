"""A wrong choice, wherever it stands, is answered with the right ones."""

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError
from tests.installed import write_config


@pytest.mark.parametrize(
    ("base", "line", "place", "wrong", "right"),
    [
        ("fix44", 'orders.sides = {bye = "1"}', "orders.sides", "bye", "'buy', 'sell'"),
        ("fix44", 'orders.default_tif = "dya"', "orders.default_tif", "dya", "'day'"),
        ("fix44", 'orders.replaceable = ["limt"]', "orders.replaceable[0]", "limt", "'limit'"),
        ("fix44", 'orders.without_tif = ["x"]', "orders.without_tif[0]", "x", "'post_only'"),
        ("fix44", 'logon.signer = "rsa"', "logon.signer", "rsa", "'kraken"),
        ("fix44", 'venue.lookup = "any"', "venue.lookup", "any", "'all'"),
        ("okx-rest", 'orders.kinds = {perp = "x"}', "orders.kinds", "perp", "'swap'"),
        (
            "okx-rest",
            'paths.order = {states = {done = "x"}}',
            "paths.order.states",
            "done",
            "'filled'",
        ),
        ("okx-rest", 'ccxt.credentials = {key = "x"}', "ccxt.credentials", "key", "'password'"),
    ],
)
def test_in_a_profile(tmp_path, base, line, place, wrong, right):
    (tmp_path / "own.toml").write_text(f'extends = "{base}"\n{line}\n')
    with pytest.raises(ConfigError) as caught:
        load_config(write_config(tmp_path, 1, 2, profile="own.toml"))
    message = str(caught.value).partition("own.toml: ")[2]
    assert message.startswith(f"{place}: use one of '") and message.endswith(f", not '{wrong}'")
    assert right in message and not any(word in message for word in ("typing", "Literal", "<"))


def test_in_a_configuration(tmp_path):
    with pytest.raises(ConfigError, match=r"engine: use one of 'native', 'quickfix', not 'qf'$"):
        load_config(write_config(tmp_path, 1, 2, engine="qf"))


def test_a_misspelled_key_within_a_list_gets_a_suggestion(tmp_path):
    path = write_config(tmp_path, 1, 2, backup_hosts=[])
    path.write_text(path.read_text().replace("[]", '[{host = "b", prot = 1}]'))
    with pytest.raises(ConfigError, match=r"backup_hosts\[0\]\.prot .* did you mean port\?"):
        load_config(path)
