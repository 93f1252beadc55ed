import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError
from fixsafe.gateway.routing import check_config
from tests.rig import write_config


def test_defaults_are_safe(tmp_path):
    path = write_config(tmp_path)
    path.write_text(path.read_text().replace("tls = false\n", ""))
    config = load_config(path)
    (plan,) = check_config(config)
    assert (config.data_dir, config.api.listen) == (tmp_path / "data", "127.0.0.1:8471")
    assert plan.tls.check_hostname
    facts = plan.config.profile.venue
    assert (facts.lookup, facts.unique, facts.sequence_proof) == ("open", "open", False)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hartbeat": 3}, r"sessions\.broker\.hartbeat .* did you mean heartbeat"),
        ({"heartbeat": 1.5}, r"broker\.heartbeat"),
        ({"port": "9878"}, r"broker\.port"),
        ({"port": 70000}, r"broker\.port"),
        ({"host": "fix.example.com:9878"}, r"broker\.host"),
        ({"tls": "no"}, r"broker\.tls"),
        ({"profile": "fix45"}, r"broker\.profile.*fix44"),
        ({"sender_comp_id": "A\x01"}, r"broker\.sender_comp_id"),
        ({"recovery": {"settle": 0}}, r"broker\.recovery\.settle"),
        ({"recovery": {"setle": 1}}, r"recovery\.setle .* did you mean settle"),
        ({"venue": {"lookup": "some"}}, r"venue\.lookup: use one of 'none', 'open', 'all'"),
        ({"venue": {"looku": "all"}}, r"venue\.looku "),
        ({"password": "hunter2"}, r"broker\.password.*env:NAME"),
        ({"password": "env:NOT_SET_ANYWHERE"}, r"broker\.password.*NOT_SET_ANYWHERE"),
        ({"password": "file:missing"}, r"broker\.password.*missing"),
        ({"password": "file:~nobody-at-all/pw"}, r"broker\.password.*nobody-at-all"),
        ({"logon_tags": {"554": "hunter2"}}, r"logon_tags\.554"),
        ({"logon_tags": {"108": "5"}}, r"logon_tags\.108"),
        ({"header_tags": {"49": "X"}}, r"header_tags\.49"),
        ({"order_tags": {"1": "X"}}, r"order_tags\.1: set account"),
        ({"dictionary": "missing.xml"}, r"broker\.dictionary"),
        ({"ca_file": "ca.pem"}, r"broker\.ca_file"),
        ({"tls": True, "ca_file": "missing.pem"}, r"broker\.ca_file"),
        ({"tls": True, "cert_file": "missing.pem"}, r"broker\.cert_file"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, settings, words):
    with pytest.raises(ConfigError, match=words) as raised:
        check_config(load_config(write_config(tmp_path, **settings)))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "sessions"),
        (b"[sessions]\nhost = 'x'", r"\[sessions\.NAME\]"),
        (b"[sessions.a]\nhost = 'x'", r"sessions\.a\.profile is missing"),
        (b"[api]\nlisten = '8471'", r"api\.listen"),
        (b"port = = 1", "line 1"),
        ("data_dir = 'x'".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, content, words):
    (tmp_path / "f.toml").write_bytes(content)
    with pytest.raises(ConfigError, match=words):
        load_config(tmp_path / "f.toml")


def test_files_as_windows_saves_them(tmp_path):
    path = write_config(tmp_path, password="file:pw.txt")
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "pw.txt").write_text("secret\n", encoding="utf-8-sig", newline="\r\n")
    (plan,) = check_config(load_config(path))
    assert plan.settings.logon_fields(1, "") == [(554, "secret")]


def test_two_sessions_cannot_share_an_identity(tmp_path):
    path = write_config(tmp_path)
    path.write_text(path.read_text() + "\n" + path.read_text().replace("broker", "twin"))
    with pytest.raises(ConfigError, match="same comp IDs"):
        load_config(path)


def test_a_profile_gives_defaults_and_the_session_wins(tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "fix44"\n[defaults]\nhost = "fix.example.com"\nport = 1\n'
        'target_comp_id = "THEM"\nrecovery = { settle = 3, max_age = 4 }'
    )
    (tmp_path / "f.toml").write_text(
        '[sessions.a]\nprofile = "own.toml"\nsender_comp_id = "US"\nport = 2\nrecovery.settle = 5'
    )
    own = load_config(tmp_path / "f.toml").sessions["a"].settings
    assert (own.host, own.port, own.target_comp_id) == ("fix.example.com", 2, "THEM")
    assert (own.recovery.settle, own.recovery.max_age) == (5, 4)


def test_a_path_that_the_system_refuses_is_explained(tmp_path):
    too_long = "x" * 300  # fails as a folder without permission does, also for root
    with pytest.raises(ConfigError, match="cannot read"):
        load_config(tmp_path / too_long)
    with pytest.raises(ConfigError, match=r"broker\.profile: cannot read"):
        load_config(write_config(tmp_path, profile=too_long))


def test_a_wrong_profile_is_explained(tmp_path):
    (tmp_path / "own.toml").write_text('extends = "fix44"\n[answers]\nduplicate = [{ 58 = "(" }]')
    with pytest.raises(ConfigError, match=r"own\.toml.*duplicate"):
        load_config(write_config(tmp_path, profile="own.toml"))
