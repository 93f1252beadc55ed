"""The blocking and the asyncio client. Their calls are in `calls.py`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, cast

import httpx

from fixsafe.client.calls import ClientCalls
from fixsafe.client.link import AsyncLink, BlockingLink, Feed, Link, Outcome
from fixsafe.config.loading import load_config
from fixsafe.config.secrets import read_token
from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.config.tls import pinned_context, trusting_context
from fixsafe.config.tokens import secret_of
from fixsafe.errors import FixsafeError
from fixsafe.orders.views import Event

P = ParamSpec("P")
T = TypeVar("T")

_TIMEOUT_SECONDS = 10.0
_RETRY_SECONDS = 30.0


class _Base:
    _link_type: type[Link]

    def __init__(
        self,
        url: str | Sequence[str],
        token: str | Callable[[], str | None],
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retry_for: float = _RETRY_SECONDS,
        ca_file: str | Path | None = None,
    ) -> None:
        """`timeout` bounds one try, and `retry_for` the time in which a lost call is repeated.

        Given the URLs of a cluster's nodes, it finds the one that leads.
        `ca_file` holds the PEM certificates to trust instead of the public authorities.
        """
        self._link = self._link_type(url, token, timeout, retry_for)
        if ca_file:
            self._link.verify = trusting_context(ca_file)

    @classmethod
    def from_config(
        cls,
        path: str | Path | Config = "fixsafe.toml",
        *,
        token_name: str | None = None,
        timeout: float = _TIMEOUT_SECONDS,
        retry_for: float = _RETRY_SECONDS,
    ) -> Self:
        """A client for the gateway that runs this configuration, or is about to.

        It uses the default token, unless `token_name` picks one of `api.tokens`.
        """
        config = path if isinstance(path, Config) else load_config(path)
        token = partial(read_token, config) if token_name is None else secret_of(config, token_name)
        client = cls(config.api.url, token, timeout=timeout, retry_for=retry_for)
        client._link.find_leader = partial(_ask_postgres, config) if config.cluster else None
        if config.api.cert_file:
            client._link.verify = pinned_context(
                user_path(config.path.parent, config.api.cert_file)
            )
        return client


def _ask_postgres(config: Config) -> str | None:
    """In a thread, since this one may have an event loop running."""
    from fixsafe.cluster import admin

    with suppress(FixsafeError), ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, admin.status(config)).result().leader
    return None


def _blocking(
    call: Callable[Concatenate[ClientCalls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            call(ClientCalls(self._link), *args, **kwargs).send(None)
        except StopIteration as end:
            return cast(T, end.value)
        raise AssertionError("a BlockingLink never suspends")

    return method


class Client(_Base):
    """Talks to `fixsafe run`, and repeats a lost call under the same key."""

    _link: BlockingLink
    _link_type = BlockingLink

    place = _blocking(ClientCalls.place)
    place_many = _blocking(ClientCalls.place_many)
    replace = _blocking(ClientCalls.replace)
    cancel = _blocking(ClientCalls.cancel)
    cancel_all = _blocking(ClientCalls.cancel_all)
    deadman = _blocking(ClientCalls.deadman)
    halt = _blocking(ClientCalls.halt)
    resume = _blocking(ClientCalls.resume)
    handover = _blocking(ClientCalls.handover)
    reload = _blocking(ClientCalls.reload)
    token_info = _blocking(ClientCalls.token_info)
    halt_state = _blocking(ClientCalls.halt_state)
    resolve = _blocking(ClientCalls.resolve)
    adopt = _blocking(ClientCalls.adopt)
    adjust = _blocking(ClientCalls.adjust)
    adjust_many = _blocking(ClientCalls.adjust_many)
    get = _blocking(ClientCalls.get)
    wait = _blocking(ClientCalls.wait)
    page = _blocking(ClientCalls.page)
    orders = _blocking(ClientCalls.orders)
    chain = _blocking(ClientCalls.chain)
    story = _blocking(ClientCalls.story)
    foreign = _blocking(ClientCalls.foreign)
    sessions = _blocking(ClientCalls.sessions)
    clients = _blocking(ClientCalls.clients)
    positions = _blocking(ClientCalls.positions)
    set_seq = _blocking(ClientCalls.set_seq)
    reset = _blocking(ClientCalls.reset)
    logon = _blocking(ClientCalls.logon)
    logout = _blocking(ClientCalls.logout)
    test_request = _blocking(ClientCalls.test_request)
    resend_request = _blocking(ClientCalls.resend_request)
    send_message = _blocking(ClientCalls.send_message)
    _last_event = _blocking(ClientCalls._last_event)

    def events(self, after: int | Literal["now"] = 0) -> Generator[Event, None, None]:
        """Every event after this one, for ever, with no gap or repeat across restarts."""
        return self._events(self._last_event() if after == "now" else after)

    def _events(self, after: int) -> Generator[Event, None, None]:
        http, feed = self._link.http, Feed(self._link, after)
        while True:
            outcome: Outcome
            try:
                with closing(http.send(feed.request(), stream=True)) as outcome:
                    if outcome.is_success:
                        for chunk in outcome.iter_bytes():
                            yield from feed.read(chunk)
                    else:
                        outcome.read()
            except httpx.RequestError as error:
                outcome = error
            self._link.pause(feed.pause(outcome))

    def close(self) -> None:
        self._link.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base, ClientCalls):
    """`Client` for asyncio, with the same methods as `Gateway`."""

    _link: AsyncLink
    _link_type = AsyncLink

    def events(self, after: int | Literal["now"] = 0) -> AsyncGenerator[Event, None]:
        """Every event after this one, for ever, with no gap or repeat across restarts."""
        return self._events(self._link.call_first(self._last_event()) if after == "now" else after)

    async def _events(self, after: int | Awaitable[int]) -> AsyncGenerator[Event, None]:
        after = await after if isinstance(after, Awaitable) else after
        http, feed = self._link.http, Feed(self._link, after)
        while True:
            outcome: Outcome
            try:
                async with aclosing(await http.send(feed.request(), stream=True)) as outcome:
                    if outcome.is_success:
                        async for chunk in outcome.aiter_bytes():
                            for event in feed.read(chunk):
                                yield event
                    else:
                        await outcome.aread()
            except httpx.RequestError as error:
                outcome = error
            await self._link.sleep(feed.pause(outcome))

    async def aclose(self) -> None:
        await self._link.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
