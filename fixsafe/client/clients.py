"""The blocking and the asyncio client. All that they do is in `calls`; here is their I/O."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing, closing
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import httpx

from fixsafe.client import calls
from fixsafe.client.feed import Feed
from fixsafe.client.link import Age, Link, Outcome, Plan
from fixsafe.config.api_tls import pinned_context, trusting_context
from fixsafe.config.loading import load_config
from fixsafe.config.settings import Config
from fixsafe.config.tables import user_path
from fixsafe.config.token import read_token
from fixsafe.orders.views import Event

P = ParamSpec("P")
T = TypeVar("T")

_TIMEOUT_SECONDS = 10.0
_RETRY_SECONDS = 30.0
_HTTP_OPTIONS: dict[str, Any] = {
    "trust_env": False,  # a proxy from the environment would see the token
    "limits": httpx.Limits(max_keepalive_connections=20),  # uncapped: waits never hold up a cancel
}


class _Base:
    def __init__(
        self,
        url: str,
        token: str | Callable[[], str | None],
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retry_for: float = _RETRY_SECONDS,
        ca_file: str | Path | None = None,
    ) -> None:
        """`timeout` bounds one try, and `retry_for` the time in which a lost call is repeated.

        `ca_file` holds the PEM certificates to trust instead of the public authorities.
        """
        self._link = Link(url, token, timeout, retry_for)
        self._verify = trusting_context(ca_file) if ca_file else True

    @classmethod
    def from_config(
        cls,
        path: str | Path | Config = "fixsafe.toml",
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retry_for: float = _RETRY_SECONDS,
    ) -> Self:
        """A client for the gateway that runs this configuration, or is about to."""
        config = path if isinstance(path, Config) else load_config(path)
        token = partial(read_token, config)
        client = cls(config.api.url, token, timeout=timeout, retry_for=retry_for)
        if config.api.cert_file:
            client._verify = pinned_context(user_path(config.path.parent, config.api.cert_file))
        return client


def _blocking(
    call: Callable[Concatenate[Link, P], Plan[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        http, plan, age = self._http, call(self._link, *args, **kwargs), Age()
        outcome: Outcome | None = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                return cast(T, end.value)
            if not isinstance(step, httpx.Request):
                time.sleep(step)
                continue
            try:
                outcome = http.send(age.stamp(step, age.on_step))
            except httpx.RequestError as error:
                outcome = error

    return method


def _awaitable(
    call: Callable[Concatenate[Link, P], Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        # The age starts here: a blocked loop would start the coroutine late.
        return run(self._http, call(self._link, *args, **kwargs), Age())

    async def run(http: httpx.AsyncClient, plan: Plan[T], age: Age) -> T:
        outcome: Outcome | None = None
        while True:
            try:
                step = plan.send(outcome)
            except StopIteration as end:
                return cast(T, end.value)
            if not isinstance(step, httpx.Request):
                await asyncio.sleep(step)
                continue
            try:
                outcome = await http.send(age.stamp(step, age.on_async_step))
            except httpx.RequestError as error:
                outcome = error

    return method


class Client(_Base):
    """Talks to `fixsafe run`, and repeats a lost call under the same key."""

    place = _blocking(calls.place)
    place_many = _blocking(calls.place_many)
    replace = _blocking(calls.replace)
    cancel = _blocking(calls.cancel)
    cancel_all = _blocking(calls.cancel_all)
    halt = _blocking(calls.halt)
    resume = _blocking(calls.resume)
    halt_state = _blocking(calls.halt_state)
    resolve = _blocking(calls.resolve)
    get = _blocking(calls.get)
    wait = _blocking(calls.wait)
    page = _blocking(calls.page)
    orders = _blocking(calls.orders)
    chain = _blocking(calls.chain)
    story = _blocking(calls.story)
    foreign = _blocking(calls.foreign)
    sessions = _blocking(calls.sessions)
    positions = _blocking(calls.positions)
    set_seq = _blocking(calls.set_seq)
    reset = _blocking(calls.reset)
    logon = _blocking(calls.logon)
    logout = _blocking(calls.logout)
    test_request = _blocking(calls.test_request)
    resend_request = _blocking(calls.resend_request)

    def events(self, after: int = 0) -> Generator[Event, None, None]:
        """Every event after this one, for ever, with no gap or repeat across restarts."""
        feed = Feed(self._link, after)
        while True:
            outcome: Outcome
            try:
                with closing(self._http.send(feed.request(), stream=True)) as outcome:
                    if outcome.is_success:
                        for chunk in outcome.iter_bytes():
                            yield from feed.read(chunk)
                    else:
                        outcome.read()
            except httpx.RequestError as error:
                outcome = error
            time.sleep(feed.pause(outcome))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(verify=self._verify, **_HTTP_OPTIONS)


class AsyncClient(_Base):
    """`Client` for asyncio, with the same methods as `Gateway`."""

    place = _awaitable(calls.place)
    place_many = _awaitable(calls.place_many)
    replace = _awaitable(calls.replace)
    cancel = _awaitable(calls.cancel)
    cancel_all = _awaitable(calls.cancel_all)
    halt = _awaitable(calls.halt)
    resume = _awaitable(calls.resume)
    halt_state = _awaitable(calls.halt_state)
    resolve = _awaitable(calls.resolve)
    get = _awaitable(calls.get)
    wait = _awaitable(calls.wait)
    page = _awaitable(calls.page)
    orders = _awaitable(calls.orders)
    chain = _awaitable(calls.chain)
    story = _awaitable(calls.story)
    foreign = _awaitable(calls.foreign)
    sessions = _awaitable(calls.sessions)
    positions = _awaitable(calls.positions)
    set_seq = _awaitable(calls.set_seq)
    reset = _awaitable(calls.reset)
    logon = _awaitable(calls.logon)
    logout = _awaitable(calls.logout)
    test_request = _awaitable(calls.test_request)
    resend_request = _awaitable(calls.resend_request)

    async def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        """Every event after this one, for ever, with no gap or repeat across restarts."""
        feed = Feed(self._link, after)
        while True:
            outcome: Outcome
            try:
                async with aclosing(await self._http.send(feed.request(), stream=True)) as outcome:
                    if outcome.is_success:
                        async for chunk in outcome.aiter_bytes():
                            for event in feed.read(chunk):
                                yield event
                    else:
                        await outcome.aread()
            except httpx.RequestError as error:
                outcome = error
            await asyncio.sleep(feed.pause(outcome))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._verify, **_HTTP_OPTIONS)
