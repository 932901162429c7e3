"""Collects the hashes, ids and fingerprints that a home stores, and what models are sent, from fixed inputs.

If one of them changed, a stored campaign would pay again or stop, and a series of periods would start anew.
A prompt or a fingerprint may change where the new version still knows the old one, since campaigns then go on.
"""

import hashlib
import json
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import grpc

from hardbank.clients.sdk import Client
from hardbank.shared.models.prompts import BUILT_IN
from hardbank.v1 import agent_gate_pb2, materials_pb2, mirror_gen_pb2, verdict_store_pb2
from hardbank.v1.agent_gate_pb2_grpc import AgentGateServiceStub
from hardbank.v1.materials_pb2_grpc import MaterialsServiceStub
from hardbank.v1.mirror_gen_pb2_grpc import MirrorGenServiceStub
from hardbank.v1.verdict_store_pb2_grpc import VerdictStoreServiceStub
from tests.released.addresses import AGENT, shell_in
from tests.released.compatibility import HERE
from tests.released.models import walking
from tests.support import banks, scripts
from tests.support.agent import ScriptedAgent
from tests.support.model_server import ModelServer

# Each is one change to a question. The first are those of its hash, and the others must stay out of it.
_BASE = {key: value for key, value in banks.temporal("").items() if value}
_FIELDS = {
    "nothing": {},
    "question": {"question": "她打开冰箱之前做了什么？ Ｗhy ﬁrst, café?"},
    "options": {"options": [*_BASE["options"], "none of the above"]},
    "answer": {"answer": "D"},
    "video_id": {"video_id": "v2"},
    "no_video": {"video_id": ""},
    "clip": {"clip": {"start": 0.5, "end": 12}},
    "mirror": {"mirror": banks.with_mirror(_BASE)["mirror"]},
    "sub_pattern": {"sub_pattern": "semantic_rigidity"},
    "question_id": {"question_id": "given-7"},
    "task_type": {"task_type": "Order"},
    "source_nodes": {"source_nodes": ["n1"]},
    "evidence": {"evidence": [{"start": 0, "end": 4, "text": "She opens the fridge."}]},
    "difficulty": {"difficulty": "hard"},
    "family": {"family": "kitchen"},
    "skill_target": {"skill_target": "order"},
    "written_by": {"written_by": "a model"},
    "extra_json": {"shelf": [1, {"a": None}]},
}
_SETTINGS = {
    "revision": "r2",
    "base_url": "http://model.invalid/other/v1?version=1",
    "api_key_env": "OPENAI_API_KEY",
    "temperature": 0.5,
    "max_output_tokens": 99,
    "token_field": "max_tokens",
    "response_format": "none",
    "max_images": 9,
    "image_detail": "low",
    "max_request_mb": 3,
    "max_wait_seconds": 7,
    "extra_body": {"top_k": 3, "stop": ["é"]},
    "mode": "one_call",
    "actions": "json",
    "skill_mode": "manual",
    "frames": 3,
    "frame_side": 64,
    "context_tokens": 9000,
    "prompts": "prompts",
    "critique_retries": 0,
    "concurrency": 2,
    "daily_calls": 1000,
}
_PROFILES = {key: {"spec": "openai:scripted", key: value} for key, value in _SETTINGS.items()} | {
    "default_temperature": {"spec": "openai:scripted", "temperature": "default"},
    "priced": {"spec": "openai:scripted", "input_price": 1, "output_price": 2},
}
# These say how a reply is delivered and held to its schema, and not what is asked.
_NOT_ASKED = {"stream", "stream_options", "strict", "additionalProperties"}
_AGENTS = {"own": {"spec": AGENT, "revision": "r2", "frames": 2, "frame_side": 64}}
_PLANS = {
    "default": None,
    "repeats": {"window_seconds": 60, "entries": [{"scenario": "Order", "count": 2}, {"scenario": "all"}]},
    "slices": {"slices": {"few": {"families": ["kitchen"]}}},
}


def identities():
    with tempfile.TemporaryDirectory() as name, closing(ScriptedAgent()) as agent, ModelServer() as model:
        folder = _with_inputs(Path(name))
        with shell_in(folder, agent=agent, model=model) as shell:
            address = shell.serve().address
            with Client(server=address, on_warning=lambda _: None) as client, grpc.insecure_channel(address) as channel:
                found = [*_fingerprints(channel), *_campaigns(client, channel, folder), *_sent(client, model, folder)]
            shell("prompts", "built-in")
        texts = {path.relative_to(folder): path.read_text("utf-8") for path in (folder / "built-in").rglob("*.md")}
        found += [(f"prompt {path}", _short(text.strip())) for path, text in texts.items()]
    facts = {name: value if isinstance(value, dict) else {"value": value} for name, value in found}
    for name, texts in _earlier_prompts().items():
        facts[name]["replaces"] = texts
    return list(facts.items())


def _earlier_prompts():
    found = defaultdict(list)
    for path in (BUILT_IN / "history").glob("*.json"):
        for name, text in json.loads(path.read_bytes()).items():
            found[f"prompt built-in/{name}.md"].append(_short(text))
    return found


def _described(model):
    return {"value": model.fingerprint, "replaces": list(model.earlier_fingerprints)}


def _with_inputs(folder):
    banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": _PROFILES | _AGENTS}})
    banks.write(folder / "prompts/solver/one_call.md", "Answer.")
    banks.write(folder / "bank.json", [_BASE | change for change in _FIELDS.values()])
    banks.write(folder / "materials/v1.json", banks.timeline())
    banks.write(folder / "materials/v2.json", banks.timeline(banks.EVENTS[:6]))
    shutil.copy(HERE / "v1.mp4", folder / "materials")  # Another encoder would give other bytes, and so another id.
    return folder


def _fingerprints(channel):
    gate, writers = AgentGateServiceStub(channel), MirrorGenServiceStub(channel)
    for spec in ("local", AGENT, "grpc://agent.invalid:1", "openai:scripted", *_PROFILES, *_AGENTS):
        for role, asked in {"solver": {}, "brief": {"max_steps": 5}, "checker": {"as_checker": True}}.items():
            request = agent_gate_pb2.DescribeSolverRequest(solver={"spec": spec}, **{"max_steps": 40} | asked)
            yield f"{role} {spec}", _described(gate.DescribeSolver(request).solver)
    for spec in ("local", "openai:scripted", *_PROFILES):
        request = mirror_gen_pb2.DescribeWriterRequest(writer={"spec": spec})
        yield f"writer {spec}", _described(writers.DescribeWriter(request).writer)
    for spec in ("openai:scripted", *_PROFILES):
        request = materials_pb2.DescribeCaptionerRequest(captioner={"spec": spec})
        yield f"captioner {spec}", _described(MaterialsServiceStub(channel).DescribeCaptioner(request).captioner)


def _campaigns(client, channel, folder):
    store, bank, materials = VerdictStoreServiceStub(channel), folder / "bank.json", folder / "materials"

    given = {"materials": materials, "allow_text_only": True}  # v2 has no video file, which 0.1.0 let pass.

    def attempt_keys(campaign, fingerprint=None):
        asked = verdict_store_pb2.ListAttemptsRequest(campaign_id=campaign.campaign_id, page_size=1000)
        attempts = [
            each for each in store.ListAttempts(asked).attempts if fingerprint in (None, each.solver_fingerprint)
        ]
        return [(each.question_id, each.view, each.key) for each in attempts]

    campaign = client.harden(bank, **given, solver=AGENT, rounds=1).campaign
    yield "bank", [campaign.input_bank.bank_id, campaign.input_bank.content_hash, campaign.output_bank.content_hash]
    yield "materials", campaign.material_set_id
    entries, keys = list(client.entries(campaign.campaign_id)), attempt_keys(campaign)
    for field, entry in zip(_FIELDS, entries, strict=True):
        assert field.startswith("no") or field in {each.name for each, _ in entry.question.ListFields()}, field
        yield f"question {field} id", (name := entry.question.question_id)
        yield f"question {field} hash", entry.question_hash
        yield f"question {field} material", entry.material_id
        yield f"question {field} pair", entry.verdict.pair_id
        yield f"question {field} attempts", sorted(key for shown, _, key in keys if shown.startswith(name))

    few = banks.write(folder / "few.json", [_BASE | _FIELDS[name] for name in ("evidence", "options")])
    options = {"preset": "strict", "checker": f"{AGENT}checker", "rounds": 1}
    keys = attempt_keys(client.harden(few, **given, solver=AGENT, **options).campaign)
    # The profile "own" is at AGENT's address, so it can be held out only from another solver.
    campaign = client.harden(few, **given, solver=f"{AGENT}other", holdout="own", rounds=1).campaign
    keys += attempt_keys(campaign, campaign.holdout.fingerprint)
    for view in {view for _, view, _ in keys}:
        yield f"strict {view} attempts", sorted(key for _, seen, key in keys if seen == view)

    answers = [{"question_id": each.question.question_id, "prediction": "A"} for each in entries]
    campaign = client.harden(bank, solver=f"recorded:{banks.write(folder / 'answers.json', answers)}").campaign
    yield "solver recorded", [campaign.solver.predictions_id, campaign.solver.fingerprint]
    yield "recorded attempts", _short(sorted(attempt_keys(campaign)))

    for name, plan in _PLANS.items():
        campaign = client.evaluate(bank, target="bot", **given, solver=AGENT, plan=plan).campaign
        yield f"plan {name}", campaign.evaluation.plan_fingerprint
        yield f"plan {name} attempts", _short(sorted(attempt_keys(campaign)))
        trials = store.ListTrials(verdict_store_pb2.ListTrialsRequest(campaign_id=campaign.campaign_id)).trials
        yield f"plan {name} trials", sorted({each.content_hash for each in trials})
    later = {"entries": [{"scenario": "all", "offset_seconds": 3600}]}
    campaign = client.evaluations.start(bank, target="bot", bank_name="named", solver=AGENT, plan=later)
    yield "plan offset", client.cancel(campaign.campaign_id).evaluation.plan_fingerprint


def _sent(client, model, folder):
    """A model's fingerprint stands for these requests. If one changes, its stored replies are to something else."""
    bank, options = banks.write(folder / "one.json", [_BASE]), {"materials": folder / "materials", "fresh": True}
    model.script = scripts.roles(
        solver=lambda request: {"right_options": ["B"]} if request.schema == "Check" else walking(request)
    )
    for name, given in {
        "agent": {"solver": "openai:scripted"},
        "json_actions": {"solver": "actions"},
        "manual_skills": {"solver": "skill_mode"},
        "one_call": {"solver": "mode"},
        "strict": {"solver": "mode", "preset": "strict", "checker": "frames"},
        "writer": {"solver": AGENT, "writer": "openai:scripted", "rounds": 2},
        "captioner": {"solver": AGENT, "captioner": "openai:scripted"},
    }.items():
        model.requests.clear()
        client.harden(bank, **{"rounds": 1, **options, **given})
        assert model.requests, name
        models = [f"{role} {given[role]}" for role in ("solver", "checker", "writer", "captioner") if role in given]
        models = [each for each in models if AGENT not in each]
        yield f"sent {name}", {"value": sorted({body_hash(request) for request in model.requests}), "by": models}


def body_hash(request):
    """Without the bytes of images, which depend on the JPEG library, and the ids that the scripted server makes up."""
    return _short(re.sub(r'base64,[^"]*|call_[0-9a-f]{8}', "", json.dumps(_asked(request.body), sort_keys=True)))


def _asked(value):
    if isinstance(value, dict):
        return {key: _asked(inner) for key, inner in value.items() if key not in _NOT_ASKED}
    return list(map(_asked, value)) if isinstance(value, list) else value


def _short(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
