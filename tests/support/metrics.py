"""What Prometheus would read."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, port):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/metrics", timeout=30
        ) as reply:
            self.text = reply.read().decode()
        self._samples = [each for family in text_string_to_metric_families(self.text) for each in family.samples]

    def __call__(self, name, **labels):
        """The sum over the series that have these labels, of which there must be one."""
        found = [each.value for each in self._samples if each.name == name and labels.items() <= each.labels.items()]
        assert found, f"no {name} with {labels}"
        return sum(found)
