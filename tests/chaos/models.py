"""The scripted models of the trial. Each answer follows from the request alone."""

import json
import random
import socket
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

from tests.support import repairing
from tests.support.agent import Raw, ScriptedAgent, serving
from tests.support.batch_vendors import KEY, asked_directly, batch_vendor
from tests.support.model_server import ModelServer, outage

KEYS = {"OPENAI_API_KEY": KEY["SCRIPTED_KEY"]}  # Under this name, a replica can start as a fork, which is quick.


class Model(ExitStack):
    """Serves one kind of work. While flaky, it fails up to two tries of each call."""

    def __init__(self, latency):
        super().__init__()
        self.latency, self.flaky = latency, False
        self.answered = []  # A name for each call that it would bill.
        self.failed = Counter()
        self.at_once = Counter()  # For each number of requests still waited for, how often a new one made it that many.
        self.profiles = {}
        self._open = {}  # For each thread that is answering, its connection if that is known.

    @property
    def calls(self):
        return len(self.answered)

    @property
    def is_busy(self):
        """Whether a request that marks this kind of work is open now."""
        return bool(self._open)

    @contextmanager
    def _slowly(self):
        self._open[threading.get_ident()] = getattr(serving, "connection", None)
        self.at_once[sum(not (each and _has_hung_up(each)) for each in self._open.copy().values())] += 1
        time.sleep(self.latency)
        yield
        del self._open[threading.get_ident()]

    def _fails(self, call):
        if fails := self.flaky and self.failed[call] < 2:
            self.failed[call] += 1
        return fails


def _has_hung_up(connection):
    """A caller that is cancelled closes its connection and frees its slot, though the script goes on."""
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


class Agent(Model):
    """The user's own agent. It names a call by its attempt's id."""

    def __init__(self, latency):
        super().__init__(latency)
        self.server = self.enter_context(closing(ScriptedAgent()))
        self.server.script = self._answer

    def _answer(self, request):
        with self._slowly():
            if self._fails(attempt_id := request["attempt_id"]):
                return Raw(random.Random(attempt_id).choice([429, 500, 503]))
        self.answered.append(attempt_id)
        return random.Random(request["question"] + request["question_id"]).choice("ABCD")


class Repairer(Model):
    """A solver, a writer, a critic and a checker. Only the writing and critique of a repair count as busy."""

    def __init__(self, latency):
        super().__init__(latency)
        self.server, self._cast = self.enter_context(ModelServer()), repairing.cast()
        self.server.script = self._answer
        where = {"base_url": self.server.url, "api_key_env": "OPENAI_API_KEY"}
        self.profiles["solver"] = {"spec": "openai:solver", "mode": "one_call", **where}
        self.profiles["writer"] = {"spec": "openai:writer", **where}

    @staticmethod
    def is_repairing(request):
        return request.schema in ("RepairReply", "CriticReply")

    def _answer(self, request):
        if self.is_repairing(request):
            with self._slowly():
                if self._fails(request.text):
                    return outage()
        self.answered.append(request.text)
        return self._cast(request)


class Vendor(Model):
    """A batch API, which is busy while a batch is sent, asked about or fetched. It bills every line that it takes."""

    def __init__(self, latency):
        super().__init__(latency)
        self._vendor = self.enter_context(batch_vendor("openai"))
        self._vendor.fault, self._jobs, self._counting = self._step, 0, threading.Lock()
        self.server = self._vendor.model
        self.server.script = lambda request: {"reason": "A guess.", "answer": random.Random(request.text).choice("AB")}
        self.profiles["batched"] = self._vendor.profile | {"api_key_env": "OPENAI_API_KEY"}

    @property
    def calls(self):
        return len(self._vendor.submitted) + len(asked_directly(self._vendor))

    def _step(self, step):
        if step == "accepted":
            with self._counting:
                for job in self._vendor.jobs[self._jobs :]:
                    self.answered += [json.dumps(line["messages"]) for line in job.lines.values()]
                    self._jobs += 1
        if step not in ("check", "delete"):
            with self._slowly():
                if self._fails((step, self._jobs)):
                    return outage()  # After "accepted", the batch exists though its sender hears otherwise.
        return None
