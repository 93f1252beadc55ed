"""What differs by profile or setting. tests/end_to_end/test_messages.py has the rest."""

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import ConfigError, InvalidRequest
from fixsafe.gateway.routing import check_config
from fixsafe.routes.fix.outbound import check_outbound
from fixsafe.wire.message import frame
from fixsafe.wire.timestamps import format_utc
from tests.rig import write_config


def plan_of(folder, **settings):
    return check_config(load_config(write_config(folder, **settings)))[0]


@pytest.mark.parametrize("msg_type", "012345ADFGH89j")
def test_a_type_that_fixsafe_handles_cannot_be_listed(tmp_path, msg_type):
    with pytest.raises(ConfigError, match=f"sessions.broker.messages: .* 35={msg_type} itself"):
        plan_of(tmp_path, messages=["B", msg_type])


@pytest.mark.parametrize(
    ("name", "hint"), [("securitydefinition", "d"), ("35=h", "B"), ("", "B"), ("B, h", "B")]
)
def test_a_list_holds_values_of_tag_35(tmp_path, name, hint):
    with pytest.raises(ConfigError, match=f'such as "{hint}"'):
        plan_of(tmp_path, messages=[name])


def test_a_profiles_own_types_are_the_order_paths(tmp_path):
    own = 'extends = "fix44"\n[messages]\nreplace_type = "c"\nreplace_refusal_type = "U9"\n'
    (tmp_path / "own.toml").write_text(own)
    with pytest.raises(ConfigError, match="35=U9 itself"):
        plan_of(tmp_path, profile="own.toml", messages=["U9"])
    with pytest.raises(InvalidRequest, match="use one of B, C, V, e, "):
        check_outbound("m", {35: "c"}, plan_of(tmp_path, profile="own.toml", messages=["U8"]))


def test_a_drop_copy_reads_trade_capture_reports_itself(tmp_path):
    path = write_config(tmp_path, messages=["AE"])
    check_config(load_config(path))
    copy = path.read_text().replace("broker", "copy").replace('"US"', '"US2"')
    path.write_text(f'{path.read_text()}\n{copy}\ndrop_copy_of = "broker"')
    with pytest.raises(ConfigError, match=r"sessions\.copy\.messages: .* 35=AE itself"):
        check_config(load_config(path))


def test_the_sessions_header_tags_are_its_own(tmp_path):
    with pytest.raises(InvalidRequest, match=r"message\.50: fixsafe sets"):
        check_outbound("m", {35: "B", 50: "ME"}, plan_of(tmp_path, header_tags={"50": "DESK"}))


def test_text_follows_the_sessions_encoding_and_raw_data_does_not(make_rig):
    rig = make_rig(encoding="latin-1", messages=["B"])
    header = f"35=B|49=THEM|56=US|34={rig.their_next}|52={format_utc(rig.now.utc)}|"
    fields = "148=é|354=1|355=é|".replace("|", "\x01")
    raw = frame(b"FIX.4.4", (header.replace("|", "\x01") + fields).encode("latin-1"))
    rig.route.received(raw, rig.now)
    rig.turn()
    message = rig.store.reader.events(0)[-1].message
    assert (message.get(148), message.get(355)) == ("é".encode(), b"\xe9")
    assert check_outbound("m", message, rig.route.plan).body == fields
    with pytest.raises(InvalidRequest, match="latin-1 lacks"):
        check_outbound("m", {35: "B", 148: "€"}, rig.route.plan)


def test_listed_news_still_announces_maintenance(make_rig, tmp_path):
    (tmp_path / "own.toml").write_text(
        'extends = "fix44"\n[answers]\nmaintenance = [{ 35 = "B", 148 = "Reconnect" }]\n'
    )
    rig = make_rig(profile="../own.toml", messages=["B"])
    rig.says("35=B|148=Reconnect")
    assert rig.sent("5") and rig.store.reader.events(0)[-1].type == "message"


def test_large_messages_are_read_a_few_at_a_time(make_rig):
    rig = make_rig(messages=["y"])
    after = rig.store.reader.summary.last_event
    for _ in range(3):
        rig.says("35=y|146=3000" + "|55=A" * 3000)
    assert [len(rig.store.reader.events(after + seen)) for seen in (0, 2)] == [2, 1]


def test_a_venues_own_type_is_sent_only_if_the_session_lists_it(tmp_path):
    plan = plan_of(tmp_path, send_messages=["U1"])
    assert check_outbound("m", {35: "U1", 5001: "x"}, plan).msg_type == "U1"
    with pytest.raises(InvalidRequest, match=r"CU, U1.*send_messages"):
        check_outbound("m", {35: "U2"}, plan)
    for tag in (11, 37, 38, 41, 134):
        with pytest.raises(InvalidRequest, match=f"message.{tag}: "):
            check_outbound("m", {35: "U1", tag: "1"}, plan)


@pytest.mark.parametrize("name", ["D", "q", "AB", "A", "U", "U9", "U1|35=D"])
def test_only_types_that_fix_leaves_to_the_venue_can_be_listed_for_sending(tmp_path, name):
    (tmp_path / "own.toml").write_text('extends = "fix44"\n[messages]\nreplace_type = "U9"\n')
    with pytest.raises(ConfigError, match=r"sessions\.broker\.send_messages: "):
        plan_of(tmp_path, profile="own.toml", send_messages=[name])
