"""Where FIX 4.0 and 4.1 differ from the versions whose acceptance scripts are at hand."""

import pytest

from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import split
from fixsafe.wire.validation import RejectReason, validate
from tests.session.peer import Peer

XML = """<fix major='4' minor='{}'><header><field name='MsgType' required='Y'/></header><trailer/>
<messages><message name='Order' msgtype='D'><field name='ClOrdID' required='Y'/></message>
</messages><fields>
<field number='35' name='MsgType' type='CHAR'/><field number='11' name='ClOrdID' type='CHAR'/>
</fields></fix>"""


@pytest.mark.parametrize(("minor", "reason"), [(0, None), (1, None), (2, RejectReason.BAD_FORMAT)])
def test_char_means_any_text_before_fix_42(minor, reason):
    dictionary = Dictionary.from_xml(XML.format(minor).encode())
    fault = validate(split(b"35=D\x0111=long\x01"), dictionary)
    assert (fault and fault.reason) == reason


@pytest.mark.parametrize(("version", "location"), [("FIX.4.0", ""), ("FIX.4.1", "|145=LDN")])
def test_a_reject_names_a_location_only_where_the_version_has_one(version, location):
    answer = Peer(version=version).log_on().say("35=1|34=2|115=DESK|144=LDN")
    assert answer == [f"35=3|34=2|128=DESK{location}|45=2"]
