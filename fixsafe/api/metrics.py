"""Prometheus metrics, read from memory at each scrape."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fixsafe.gateway.queries import Queries
from fixsafe.monitoring.metrics import BOUNDS, Latencies, Recovery
from fixsafe.orders.views import SessionInfo, SessionState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PROCESS = ProcessCollector(registry=None)


class Scrape(Collector):
    def __init__(self, queries: Queries, sessions: list[SessionInfo], halted: bool) -> None:
        self._queries, self._sessions, self._halted = queries, sessions, halted

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("fixsafe_halted", "1 while halted", self._halted)
        states = GaugeMetricFamily(
            "fixsafe_session_state", "1 for the state that it is in", labels=["session", "state"]
        )
        for session in self._sessions:
            for state in get_args(SessionState):
                states.add_metric([session.name, state], state == session.state)
        yield states
        yield from self._orders()
        yield from self._latencies()
        yield from self._alerts()
        yield from _PROCESS.collect()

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
        alerts = self._queries.alerts
        yield CounterMetricFamily("fixsafe_alerts", "Events that need a person", alerts.count)
        waiting = GaugeMetricFamily("fixsafe_alerts_undelivered", "Alerts that wait", labels=["to"])
        failures = CounterMetricFamily("fixsafe_alert_failures", "Failed deliveries", labels=["to"])
        for courier in alerts.couriers:
            waiting.add_metric([courier.name], courier.undelivered)
            failures.add_metric([courier.name], courier.failures)
        yield from (waiting, failures)


def _buckets(latencies: Latencies) -> list[tuple[str, int]]:
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    return list(zip(bounds, accumulate(latencies.counts), strict=True))
