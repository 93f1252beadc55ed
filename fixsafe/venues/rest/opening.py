"""The calls that come before any order: the markets, and whose account the key trades."""

from fixsafe.venues.rest.calls import Call, text_at
from fixsafe.venues.rest.lookup import Steps
from fixsafe.venues.rest.rules import RestRules


def open_account(rules: RestRules, username: str) -> Steps[str | None]:
    """Returns why the session cannot open, if it cannot."""
    profile = rules.profile
    listing = yield Call(None)
    if not listing.markets:
        return f"cannot load the markets ({listing.trouble(profile)})"
    rules.markets = listing.markets
    reply = yield Call(profile.calls.check)
    if not (
        reply.is_ok and reply.data is not None and reply.fits(profile, profile.answers.success)
    ):
        advice = "check the credentials, `sandbox` and this machine's clock"
        return f"a signed request failed ({reply.trouble(profile)}); {advice}"
    if profile.calls.role is None:
        return None

    # Hyperliquid takes no account with an order. It goes to the signer's, or to `vaultAddress`.
    role = text_at(reply.data, "role")
    rules.has_vault = role in ("subAccount", "vault")
    if rules.has_vault or (role == "user" and listing.signer == username.lower()):
        return None
    if role != "user":
        return (
            f'username is no account (its role is "{reply.shown(role)}"); give the address of the '
            "account or sub-account, not an API wallet's, and check `sandbox`"
        )
    reply = yield Call(profile.calls.role, {"signer": listing.signer})
    if not reply.is_ok:
        return f"cannot tell whose key password is ({reply.trouble(profile)})"
    if text_at(reply.data, "data.user").lower() != username.lower():
        return "password does not sign for username; give its key, or that of its API wallet"
    return None
