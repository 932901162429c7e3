"""Serves the metrics to Prometheus."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hardbank.shared.errors import PreconditionError
from hardbank.shared.rpc.status import as_ours
from hardbank.shared.telemetry import metrics

_log = logging.getLogger(__name__)
_READ_SECONDS = 5  # Half of what Prometheus waits by default, so the counters arrive though the database hangs.


@asynccontextmanager
async def serving(host: str, port: int, gauges: Mapping[metrics.Gauge, metrics.Reader]) -> AsyncIterator[None]:
    """`gauges` may still grow."""
    prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = prometheus.CollectorRegistry()
    registry.register(_Gauges(gauges))
    prometheus.ProcessCollector(registry=registry)
    try:
        server, _ = prometheus.start_http_server(port, host.strip("[]"), registry)
    except OSError as error:
        raise PreconditionError(
            f"cannot serve metrics on {host}:{port}: {error.strerror}", reason="ADDRESS_IN_USE"
        ) from error
    for metric in metrics.ALL:
        if not isinstance(metric, metrics.Gauge):
            _turn_on(metric, registry)
    _log.info("Metrics are at http://%s:%d/metrics", host, server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        for metric in metrics.ALL:
            metric.live = None


def _turn_on(metric: metrics.Metric, registry: prometheus.CollectorRegistry) -> None:
    described = (metric.name, metric.meaning, list(metric.labels))
    if isinstance(metric, metrics.Histogram):
        metric.live = prometheus.Histogram(*described, registry=registry, buckets=metric.buckets)
    else:
        metric.live = prometheus.Counter(*described, registry=registry)
    for labels in itertools.product(*metric.labels.values()):
        metric.live.labels(*labels)


class _Gauges(Collector):
    """Collects the gauges. A scrape comes in a thread, and the readers run in the services' loop."""

    def __init__(self, readers: Mapping[metrics.Gauge, metrics.Reader]) -> None:
        self._readers = readers
        self._loop = asyncio.get_running_loop()
        self._reads: dict[metrics.Gauge, asyncio.Future[metrics.Values]] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = asyncio.run_coroutine_threadsafe(self._read_all(), self._loop).result(2 * _READ_SECONDS)
        return filter(None, families)

    async def _read_all(self) -> list[GaugeMetricFamily | None]:
        return await asyncio.gather(*map(self._read, self._readers))

    async def _read(self, gauge: metrics.Gauge) -> GaugeMetricFamily | None:
        # A slow read is shared and never cancelled, so scrapes neither pile up nor spoil a pooled connection.
        if gauge not in self._reads or self._reads[gauge].done():
            self._reads[gauge] = asyncio.ensure_future(self._readers[gauge]())
        try:
            values = await asyncio.wait_for(asyncio.shield(self._reads[gauge]), _READ_SECONDS)
        except Exception as error:
            metrics.GAUGE_FAILURES.add(gauge.name)
            _log.warning("%s could not be read: %s", gauge.name, as_ours(error) or type(error).__name__)
            return None
        family = GaugeMetricFamily(gauge.name, gauge.meaning, labels=list(gauge.labels))
        for labels, value in {**dict.fromkeys(itertools.product(*gauge.labels.values()), 0), **values}.items():
            family.add_metric(labels, value)
        return family
