"""Who can reach the API: other sites, other host names, other machines."""

import pytest
import trustme
from click.testing import CliRunner

from fixsafe import AsyncClient, ConfigError
from fixsafe.api.server import serve
from fixsafe.cli import main
from fixsafe.config.loading import load_config
from tests.installed import Installation


async def test_other_sites_and_names_are_refused_even_with_the_token(stack):
    own, rebound = stack.config.api.url, {"Host": "evil.example", "Origin": "http://evil.example"}
    proxied = {"Host": "desk.example", "X-Forwarded-For": "192.0.2.1"}
    for status, headers in [
        (403, {"Origin": "https://evil.example", "Sec-Fetch-Site": "cross-site"}),
        (403, {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}),
        (403, {"Origin": "null"}),
        (403, {"Host": "127.0.0.1.evil.example"}),
        (403, rebound),
        (403, rebound | {"X-Forwarded-For": "forged"}),
        (200, {}),
        (200, {"Origin": own}),
        (200, {"Host": "localhost:9", "Origin": "http://localhost:9"}),
        (200, {"Host": "[::1]:9"}),
        (200, proxied),
        (200, proxied | {"Origin": "https://desk.example", "Sec-Fetch-Site": "same-origin"}),
    ]:
        answer = await stack.http.post("/v1/resume", headers=headers)
        assert answer.status_code == status, headers
    assert (await stack.http.get("/", headers={"Host": "evil.example"})).status_code == 403


def with_api(path, lines):
    path.write_text(path.read_text().replace("[api]", f"[api]\n{lines}"))


async def test_tls(stack, tmp_path):
    await stack.stop()
    authority, pem = trustme.CA(), tmp_path / "api.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issuer = authority.create_child_ca()
    issuer.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    with_api(stack.config.path, 'cert_file = "api.pem"')
    config = load_config(stack.config.path)
    by_name = f"https://localhost:{config.api.port}"

    async def sessions(client):
        async with client:
            return await client.sessions()

    async with serve(config):
        assert await sessions(AsyncClient.from_config(config))
        assert await sessions(AsyncClient(by_name, stack.token, ca_file=tmp_path / "ca.pem"))
        with pytest.raises(ConfigError, match="not trusted"):
            await sessions(AsyncClient(by_name, stack.token))
        with pytest.raises(ConfigError, match="not trusted"):
            await sessions(AsyncClient(config.api.url, stack.token, ca_file=tmp_path / "ca.pem"))
        # The server now stands for another customer of the same issuer.
        issuer.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
        with pytest.raises(ConfigError, match="not trusted"):
            await sessions(AsyncClient.from_config(config))


@pytest.mark.parametrize(
    ("command", "api", "status", "named"),
    [
        ("run", 'listen = "0.0.0.0:PORT"', 2, "api.allow_clear_text"),
        ("check", 'listen = "[::]:PORT"', 2, "api.allow_clear_text"),
        ("check", 'listen = "desk.example:PORT"', 2, "api.allow_clear_text"),
        ("check", 'listen = "0.0.0.0:PORT"\nallow_clear_text = true', 0, "is valid"),
        ("check", 'listen = "localhost:PORT"', 0, "is valid"),
        ("check", 'cert_file = "missing.pem"', 2, "api.cert_file"),
        ("check", 'key_file = "api.key"', 2, "api.key_file"),
    ],
)
def test_clear_text_beyond_loopback_must_be_asked_for(tmp_path, command, api, status, named):
    site = Installation(tmp_path)
    listen = f'listen = "127.0.0.1:{site.api_port}"'
    site.config.write_text(
        site.config.read_text().replace(listen, api.replace("PORT", str(site.api_port)))
    )
    if command == "run":
        done = site.run("run")
        assert (done.returncode, named in done.stderr) == (status, True)
    else:
        done = CliRunner().invoke(main, [command, str(site.config)])
        assert (done.exit_code, named in done.output) == (status, True)
