"""What can be checked in a page without running it: commands, settings and links."""

import json
import re
import shlex
import tomllib

import click
import pytest

from fixsafe.config.loading import load_config
from fixsafe.gateway.routing import check_config
from tests.docs.pages import PAGES, ROOT, blocks, command_lines, spans, tokens
from tests.rig import toml
from tools.make_cli_reference import root

SECRET = "A" * 43 + "="  # 32 bytes, which suits every signer
VARIABLES = {"ALERT_URL": "https://alerts.example", "FIXSAFE_PG": "dbname=fixsafe"}
STARTER = tomllib.loads((ROOT / "fixsafe" / "cli" / "starter.toml").read_text())
REST = {"sessions": {"venue": {"username": "key", "password": "env:VENUE_SECRET"}}}


def shown_commands(page):
    yield from (span.content for span in spans(page, "code_inline"))
    for block in blocks(page, "sh", "console"):
        yield from command_lines(block)
    for block in blocks(page, "json"):
        for server in json.loads(block.content).get("mcpServers", {}).values():
            yield shlex.join([server["command"], *server["args"]])


def parse(words):
    """Prose may name a command or an option alone, so what is missing is no fault."""
    context = root()
    while words and isinstance(context.command, click.Group) and words[0][0] != "-":
        name, command, words = context.command.resolve_command(context, words)
        context = click.Context(command, context, name)
    try:
        context.command.make_parser(context).parse_args(words)
    except click.BadOptionUsage as error:
        assert "requires an argument" in error.message


def test_commands_and_their_options_exist():
    calls = [
        (page, call)
        for page in PAGES
        for line in shown_commands(page)
        for call in re.findall(r"(?:^|[;&|(/] *)fixsafe ((?:'.*?'|[^;&|)>])+)", line)
    ]
    assert calls
    for page, call in calls:
        try:
            parse(shlex.split(call, comments=True))
        except click.UsageError as error:
            pytest.fail(f"{page}: fixsafe {call}: {error}")


def test_tools_and_their_options_exist():
    calls = [
        (page, *call)
        for page in PAGES
        for line in shown_commands(page)
        for call in re.findall(r"(?:^|python3? (?:-m )?|pytest )((?:tools|tests)[\w./]+)(.*)", line)
    ]
    assert calls
    for page, name, arguments in calls:
        path = ROOT / (name if "/" in name else name.replace(".", "/"))
        found = [each for each in (path, path.with_suffix(".py")) if each.exists()]
        assert found, f"{page}: {name}"
        if name.startswith("tools") and name != "tools/check":
            source = "".join(file.read_text() for file in [*path.glob("*.py")] or found[:1])
            for option in re.findall(r"--[\w-]+", arguments):
                assert f'"{option}"' in source, f"{page}: {name} {option}"


def merged(base, more):
    both = {key for key in more if isinstance(base.get(key), dict)}
    return base | more | {key: merged(base[key], more[key]) for key in both}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_settings_are_valid(page, tmp_path, monkeypatch):
    """Nothing connects. A fragment adds to the page's last whole configuration, or to `init`'s."""
    (tmp_path / "page.sh").touch(mode=0o700)
    monkeypatch.setenv("VENUE_SECRET", SECRET)
    base = STARTER
    for block in blocks(page, "toml"):
        for name in re.findall(r'"env:(\w+)"', block.content):
            monkeypatch.setenv(name, VARIABLES.get(name, SECRET))
        for name in re.findall(r'"file:(.+?)"', block.content):
            (tmp_path / name).write_text(SECRET)
        settings = tomllib.loads(block.content)
        if "extends" in settings:
            (tmp_path / "own.toml").write_text(block.content)
            start = REST if settings["extends"].endswith("-rest") else STARTER
            own = {name: {"profile": "own.toml"} for name in start["sessions"]}
            settings = merged(start, {"sessions": own})
        elif "drop_copy_of" in block.content and "broker" not in settings["sessions"]:
            settings = merged(STARTER, settings)
        elif any("profile" in session for session in settings.get("sessions", {}).values()):
            base = settings
        else:
            settings = merged(base, settings)
        path = tmp_path / "fixsafe.toml"
        path.write_text("\n".join(f"{key} = {toml(value)}" for key, value in settings.items()))
        check_config(load_config(path))


def anchors(page):
    """As GitHub makes them."""
    parts = tokens(page)
    titles = (parts[at + 1].content for at, part in enumerate(parts) if part.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for span in spans(page, "link_open", "image"):
        link = span.attrs.get("href") or span.attrs["src"]
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_each_page_is_linked_to():
    linked = {
        ((ROOT / page).parent / span.attrs["href"].partition("#")[0]).resolve()
        for page in PAGES
        for span in spans(page, "link_open")
    }
    assert [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked] == []
