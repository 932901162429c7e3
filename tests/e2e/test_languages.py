"""The TypeScript and Go examples against real services. Each runs once `make client-LANGUAGE` has built it."""

import json
import re
import subprocess
from functools import cache

import pytest
import trustme
from filelock import FileLock

from hardbank.clients.sdk import Client
from tests.support import banks
from tests.support.processes import ROOT, Shell, free_ports

BANK = ROOT / "examples/arithmetic.json"
OUTPUTS = {"typescript": ROOT / "clients/typescript/dist", "go": ROOT / "clients/go/bin"}
each_language = pytest.mark.parametrize("language", OUTPUTS)


@cache
def build(language):
    """Catches up with the protos. The first build needs more than Python, so it is left to the developer."""
    if not (OUTPUTS[language] / ".built").exists():
        pytest.skip(f"run `make client-{language}` first")
    with FileLock(OUTPUTS[language] / ".lock"):
        subprocess.run(["make", "--assume-old=setup", f"client-{language}"], cwd=ROOT, check=True)


def start(shell, language, example, *arguments):
    build(language)
    if language == "go":
        shell.env["GRPC_GO_RETRY"] = "on"  # Debian's gRPC needs it, and newer ones have it on.
        return shell.start(*arguments, command=OUTPUTS[language] / example)
    return shell.start(OUTPUTS[language] / f"examples/{example}.js", *arguments, command="node")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server with TLS and tokens, and a profile for each language's solver."""
    shell = Shell(tmp_path_factory.mktemp("guarded"))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(shell.folder / "ca.pem")
    authority.issue_cert("hardbank.test").private_key_and_cert_chain_pem.write_to_path(shell.folder / "server.pem")
    first = free_ports(len(OUTPUTS))
    shell.ports = {language: first + index for index, language in enumerate(OUTPUTS)}
    profiles = {language: {"spec": f"grpc://127.0.0.1:{port}"} for language, port in shell.ports.items()}
    settings = {"tls_cert": "server.pem", "tls_key": "server.pem", "profiles": profiles}
    banks.write(shell.folder / "hardbank.yaml", {"hardbank": settings})
    address = shell.serve().address
    with Client(home=shell.folder / ".hardbank") as shell.owner:
        shell.tokens = {role: shell.owner.tokens.create(role, role=role).secret for role in ("operator", "viewer")}
        shell.variables = {
            "HARDBANK_SERVER": address,
            "HARDBANK_TOKEN": shell.tokens["operator"],
            "HARDBANK_TLS_CA": str(shell.folder / "ca.pem"),
            "HARDBANK_TLS_SERVER_NAME": "hardbank.test",
        }
        yield shell
    shell.close()


@each_language
def test_the_example_hardens_and_compares_with_its_solver_over_tls(language, guarded, hardbank):
    start(hardbank, language, "solver", guarded.ports[language]).wait_for("Serving")
    # With this carried along, the upload takes several messages and the kept questions several pages.
    heavy = [{**record, "family": "x" * 250_000, "answer": "B"} for record in banks.plain(20)]
    bank = banks.write(hardbank.folder / f"{language}.json", json.loads(BANK.read_text()) + heavy)
    hardbank.env |= guarded.variables

    output = start(hardbank, language, "harden", bank, language).finish(expect=0).stdout

    assert "Kept 23 of 28 questions" in output
    kept = re.findall(r"^  (\S+):", output, re.MULTILINE)
    assert kept == sorted(["times-1", "times-2", "times-3", *(record["question_id"] for record in heavy)])
    campaign, baseline, gained, lost = re.search(r"(\S+) against (\S+): (\d+) gained, (\d+) lost", output).groups()
    comparison = guarded.owner.comparisons.get(campaign)
    paired = comparison.paired.overall
    assert (comparison.baseline_campaign_id, paired.gained, paired.lost) == (baseline, int(gained), int(lost))
    assert paired.n == 28 and paired.gained
    assert output.endswith(f"\n{comparison.narrative.summary}\n")


@each_language
def test_refusals_keep_their_reasons_and_never_show_the_token(language, guarded, hardbank):
    def refusal(**changes):
        hardbank.env |= guarded.variables | {f"HARDBANK_{name.upper()}": str(value) for name, value in changes.items()}
        return start(hardbank, language, "harden", BANK, "local").finish(expect=1).stderr

    assert refusal(token="").startswith("NO_TOKEN: ")
    assert refusal(token=guarded.tokens["viewer"]).startswith("ROLE_TOO_LOW: ")
    assert refusal(token="hb_two\nlines") == "Error: a token must be one word of up to 512 ASCII characters\n"
    assert refusal(tls_ca=BANK) == f"Error: {BANK} is not a PEM file\n"
    # The system's authorities do not vouch for this server.
    assert "certificate" in refusal(server=f"grpcs://{guarded.variables['HARDBANK_SERVER']}", tls_ca="")


def test_waiting_rides_out_a_killed_server(hardbank, agent):
    for language in OUTPUTS:
        build(language)
    port = free_ports()
    server = hardbank.serve(port=port)
    hardbank.env["HARDBANK_SERVER"] = server.address
    agent.hold_after(0)
    examples = []
    for language in OUTPUTS:
        bank = banks.write(hardbank.folder / f"{language}.json", banks.plain(4))
        examples.append(start(hardbank, language, "harden", bank, f"{agent.url}{language}"))
    agent.wait_for(8)

    server.kill()
    agent.release()
    del hardbank.env["HARDBANK_SERVER"]
    hardbank.serve(port=port)

    for example in examples:
        assert "Kept 3 of 4 questions" in example.finish(expect=0).stdout
