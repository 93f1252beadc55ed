"""The console's files, which hold no data, and the timelines that it draws."""

from collections.abc import Collection
from importlib.resources import files

from aiohttp import web

from fixsafe.config.settings import Config
from fixsafe.orders.views import LoggedMessage
from fixsafe.store.records import rest_id
from fixsafe.wire import tags
from fixsafe.wire.message import split

_SCRIPTS = ("actions.js", "console.js", "dialogs.js", "drawing.js", "link.js", "redrawing.js")
FILES = {
    "/": ("fixsafe.api", "console.html"),
    **{f"/console/{one}": ("fixsafe.api", one) for one in ("console.css", "icon.svg", *_SCRIPTS)},
    **{f"/console/{one}": ("fixsafe.replay", one) for one in ("timeline.css", "timeline.js")},
}
_BODIES = {path: (files(home) / "web" / name).read_bytes() for path, (home, name) in FILES.items()}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


async def serve_file(request: web.Request) -> web.Response:
    _, name = FILES[request.path]
    body, kind = _BODIES[request.path], _TYPES[name.rpartition(".")[2]]
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)


def timeline_steps(
    messages: list[LoggedMessage], config: Config, clients: Collection[str]
) -> list[object]:
    """Call it in a thread: the first call loads the replay package and its dictionaries."""
    from fixsafe.replay import decoding
    from fixsafe.replay.views import TimelineStep

    steps: list[object] = []
    for logged in messages:
        at = f"{logged.at:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
        if rest_id(logged.data):
            text, is_ours = logged.data.decode().split(" ", 2)[2], logged.direction == "out"
            ends = ("fixsafe", logged.session) if is_ours else (logged.session, "fixsafe")
            title, summary = "Request" if is_ours else "Reply", text[:200]
            place = "journal", logged.position
            steps.append(TimelineStep(at, *ends, is_ours, title, summary, *place, text, []))
            continue
        encoding, is_client = config.encoding_of(logged.session), logged.session in clients
        message = split(logged.data, encoding=encoding)
        dictionary = decoding.dictionary_for(message)
        step = TimelineStep(
            at,
            message.get(tags.SENDER_COMP_ID) or "",
            message.get(tags.TARGET_COMP_ID) or "",
            logged.direction == ("in" if is_client else "out"),
            decoding.title(message, dictionary),
            decoding.summary(message, dictionary),
            "journal",
            logged.position,
            logged.data.decode(encoding, "replace").replace("\x01", "|"),
            decoding.fields(message, dictionary),
            client=logged.session if is_client else None,
        )
        steps.append(step)
    return steps
