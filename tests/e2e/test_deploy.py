"""deploy/, as far as it can be checked with no container engine."""

import re
import urllib.request

import pytest
import yaml

from hardbank.shared.names import SERVICES
from tests.support import banks, compose
from tests.support.cluster import eventually
from tests.support.compose import MANUAL, tool
from tests.support.metrics import Scrape
from tests.support.otlp import receiving
from tests.support.processes import ROOT

ALERTS = (ROOT / "deploy/prometheus/alerts.yml").read_text()


@pytest.fixture
def deploy(tmp_path):
    return compose.copy_with_secrets(tmp_path)


def test_each_alert_fires_when_it_should_and_every_service_is_scraped():
    folder = ROOT / "deploy/prometheus"
    tool("promtool", "check", "config", "prometheus.yml", folder=folder)
    tool("promtool", "test", "rules", "alerts_test.yml", folder=folder)

    alerts = set(re.findall(r"alert: (\w+)", ALERTS))
    assert alerts == set(re.findall(r"alertname: (\w+)", (folder / "alerts_test.yml").read_text()))
    assert alerts == set(re.findall(r"`(Hardbank\w+)`", MANUAL))
    (scraped,) = yaml.safe_load((folder / "prometheus.yml").read_text())["scrape_configs"][0]["dns_sd_configs"]
    assert scraped["names"] == list(SERVICES) == re.findall(r'absent\(.*"(.+)"', ALERTS)
    assert scraped["port"] == yaml.safe_load((ROOT / "deploy/hardbank.yaml").read_text())["hardbank"]["metrics_port"]


def test_the_manifests_are_valid_and_run_what_compose_runs(deploy):
    built = tool("kustomize", "build", folder=deploy)
    (deploy / "all.yaml").write_text(built)
    verdicts = tool("kubernetes-validate", "--strict", "--kubernetes-version=1.27", "all.yaml", folder=deploy)

    found = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in yaml.safe_load_all(built)}
    assert verdicts.count(" passed ") == len(found)
    described = compose.services_in(deploy)
    for name in (*SERVICES, "console", "postgres"):
        workload = found["StatefulSet" if name == "postgres" else "Deployment", name]
        (container,) = workload["template"]["spec"]["containers"]
        assert container["args"] == described[name]["command"]
        assert workload["replicas"] == described[name].get("deploy", {}).get("replicas", 1)
        assert found["Service", name]["selector"].items() <= workload["template"]["metadata"]["labels"].items()
        if name in SERVICES:
            assert found["Service", name]["clusterIP"] == "None"
            assert {str(container[f"{probe}Probe"]["grpc"]["port"]) for probe in ("liveness", "readiness")} == {
                container["args"][-1]
            }
            mounted = {mount["target"].removesuffix("/hardbank.yaml") for mount in described[name]["volumes"]}
            assert {mount["mountPath"] for mount in container["volumeMounts"]} == mounted


@pytest.fixture
def stack(deploy, postgres_url):
    with receiving() as collector:
        stack = compose.Stack(deploy, postgres_url, collector.url)
        stack.collector = collector
        yield stack
        stack.close()


def test_the_compose_files_commands_lead_from_an_empty_database_to_a_replicated_campaign(stack, hardbank):
    first = stack.of("orchestrator")[0]
    (console,) = stack.of("console")
    assert "hardbank token create" in stack.start(first).finish(expect=2).stderr
    assert not stack.is_healthy(first)

    service, *words = re.search(r"docker compose run --rm -T (.*)\)", MANUAL)[1].split()
    token = stack.run(service, *words).finish(expect=0).stdout.strip()
    for replica in stack.replicas:
        stack.start(replica)
    for replica in stack.replicas:
        replica.running.wait_for("Serving|The console is at")
    assert all(stack.is_healthy(replica) for replica in (first, stack.of("review")[1], console))

    hardbank.env["HARDBANK_SERVER"] = stack.address("orchestrator")
    assert "token" in hardbank("campaign", "list", expect=2).stderr
    hardbank.env["HARDBANK_TOKEN"] = token
    bank = banks.write(hardbank.folder / "bank.json", [banks.temporal(f"t{anchor}", anchor) for anchor in (1, 2)])
    timelines = banks.write(hardbank.folder / "materials/v1.json", banks.timeline()).parent
    report = hardbank("run", bank, "--materials", timelines, "--rounds", 1, "--json").json
    assert (report["state"], sum(report["verdicts"].values())) == ("completed", 2)

    scrapes = [Scrape(replica.metrics_port) for replica in stack.replicas if replica is not console]
    assert sum(scrape("hardbank_attempts_total") for scrape in scrapes) >= 2
    served = set(re.findall(r"^# TYPE (\w+)", "".join(scrape.text for scrape in scrapes), re.MULTILINE))
    alerted_on = re.findall(r"\(((?:hardbank|gen_ai_client)_\w+)", ALERTS)
    assert {name.removesuffix("_count") for name in alerted_on} <= served
    with urllib.request.urlopen(f"http://127.0.0.1:{console.port}/", timeout=60) as page:
        assert "Sign in" in page.read().decode()

    eventually(
        lambda: "orchestrator" in {service for service, _ in list(stack.collector.spans)}
    )  # A kill loses a batch.
    first.running.kill()
    assert [each["campaign_id"] for each in hardbank("campaign", "list", "--json").json] == [report["campaign_id"]]

    for name in reversed(stack.services):
        stopping = [replica.running for replica in stack.of(name) if replica is not first]
        for running in stopping:
            running.process.terminate()
        assert all(token not in running.finish(expect=0).stderr for running in stopping)
    assert {"orchestrator", "agent-gate"} <= {service for service, _ in stack.collector.spans}
