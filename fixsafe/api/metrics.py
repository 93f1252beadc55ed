"""Prometheus metrics, read from memory at each scrape."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import get_args

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fixsafe.errors import NotLeader
from fixsafe.gateway.driver import Driver
from fixsafe.gateway.node import ClusterNode, Node
from fixsafe.gateway.queries import Queries
from fixsafe.monitoring.metrics import BOUNDS, Latencies, Recovery
from fixsafe.orders.views import SessionInfo, SessionState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PROCESS = ProcessCollector(registry=None)


class Scrape(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        if isinstance(self._node, ClusterNode):
            yield from _cluster(self._node)
        with suppress(NotLeader):
            yield from self._trading(self._node.driver)
        yield from self._alerts()
        yield from _PROCESS.collect()

    def _trading(self, driver: Driver) -> Iterator[Metric]:
        self._queries, infos = Queries(self._node.store, driver), driver.sessions()
        self._sessions = [one for one in infos if not one.session]
        is_halted = self._queries.reader.summary.manager.halt is not None
        yield GaugeMetricFamily("fixsafe_halted", "1 while halted", is_halted)
        yield _states("session", self._sessions, get_args(SessionState))
        halts = GaugeMetricFamily(
            "fixsafe_session_halted", "1 under its own halt or the gateway's", labels=["session"]
        )
        for session in self._sessions:
            halts.add_metric([session.name], session.halted)
        yield halts
        yield from _clients([one for one in infos if one.session])
        yield from self._orders()
        yield from self._latencies()

    def _orders(self) -> Iterator[Metric]:
        counts, unfinished, now = self._queries.metrics, self._queries.unfinished(), time.time()
        doubts: Counter[str] = Counter()
        ages: dict[str, float] = {}
        for doubt in counts.doubts.values():
            session = doubt.session
            doubts[session] += 1
            ages[session] = max(ages.get(session, 0), now - doubt.since)
        for name, meaning, values in (
            ("fixsafe_orders_unfinished", "Orders that are not final", unfinished),
            ("fixsafe_orders_in_doubt", "Orders in doubt, or with a replace in doubt", doubts),
            ("fixsafe_oldest_in_doubt_seconds", "How long the oldest has been in doubt", ages),
        ):
            gauge = GaugeMetricFamily(name, meaning, labels=["session"])
            for session in unfinished:
                gauge.add_metric([session], values.get(session, 0))
            yield gauge
        recoveries = CounterMetricFamily(
            "fixsafe_recoveries", "What became of doubts", labels=["session", "outcome"]
        )
        for session in unfinished:
            for outcome in get_args(Recovery):
                recoveries.add_metric([session, outcome], counts.recoveries[session, outcome])
        yield recoveries

    def _latencies(self) -> Iterator[Metric]:
        counts = self._queries.metrics
        commits = HistogramMetricFamily(
            "fixsafe_commit_seconds", "Preparing, writing and syncing a turn"
        )
        commits.add_metric([], _buckets(counts.commits), counts.commits.sum)
        yield commits
        acks = HistogramMetricFamily(
            "fixsafe_ack_seconds", "From sending an order to the venue's answer", labels=["session"]
        )
        for session in self._sessions:
            latencies = counts.acks[session.name]
            acks.add_metric([session.name], _buckets(latencies), latencies.sum)
        yield acks

    def _alerts(self) -> Iterator[Metric]:
        alerts = self._node.alerts
        yield CounterMetricFamily("fixsafe_alerts", "Events that need a person", alerts.count)
        waiting = GaugeMetricFamily("fixsafe_alerts_undelivered", "Alerts that wait", labels=["to"])
        failures = CounterMetricFamily("fixsafe_alert_failures", "Failed deliveries", labels=["to"])
        for courier in alerts.couriers.values():
            waiting.add_metric([courier.name], courier.undelivered)
            failures.add_metric([courier.name], courier.failures)
        yield from (waiting, failures)


def _states(kind: str, infos: list[SessionInfo], states: tuple[str, ...]) -> Metric:
    gauge = GaugeMetricFamily(
        f"fixsafe_{kind}_state", "1 for the state that it is in", labels=[kind, "state"]
    )
    for info in infos:
        for state in states:
            gauge.add_metric([info.name, state], state == info.state)
    return gauge


def _clients(clients: list[SessionInfo]) -> Iterator[Metric]:
    yield _states("client", clients, ("disconnected", "ready"))
    for name, whose in (("next_out", "Our"), ("next_in", "The client's")):
        gauge = GaugeMetricFamily(
            f"fixsafe_client_{name}", f"{whose} next MsgSeqNum", labels=["client"]
        )
        for client in clients:
            gauge.add_metric([client.name], getattr(client, name))
        yield gauge


def _cluster(node: ClusterNode) -> Iterator[Metric]:
    info = node.info
    for name, meaning, value in (
        ("leader", "1 on the leader, and 0 on a standby", info.role == "leader"),
        ("term", "It rises with each takeover", info.term),
        ("behind", "Journal entries that this node has yet to copy", info.behind),
        ("postgres_up", "1 while this node reaches PostgreSQL", node.is_connected),
    ):
        yield GaugeMetricFamily(f"fixsafe_cluster_{name}", meaning, value)


def _buckets(latencies: Latencies) -> list[tuple[str, int]]:
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    return list(zip(bounds, accumulate(latencies.counts), strict=True))
