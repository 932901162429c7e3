"""Running a notebook's cell again gives the same function, and any edit that could change an answer gives another."""

import pytest

from hardbank.clients.sdk._function_identity import describe

CELL = """
import argparse, functools, re, threading, numpy

PROMPT = "Answer:"
SETTINGS = {"temperature": 0, "stop": {"x", "y"}}
WEIGHTS = numpy.zeros(3)
LETTER = re.compile("[A-D]")
lock = threading.Lock()
llm = argparse.Namespace(config=argparse.Namespace(model="small"), _connection=id(lock))

@functools.lru_cache
def helper(text, retries=2):
    return text.strip() if retries else helper(text, 1)

class Base:
    suffix = "!"
    def clean(self, text):
        return text.lower() + self.suffix

class Agent(Base):
    def __init__(self, name):
        self._name = name
        self.me = self
    def __call__(self, request):
        with lock:
            return [self.clean(helper(PROMPT)) for _ in SETTINGS], WEIGHTS, LETTER, llm

def make(agent, style):
    async def answer(request, extra):
        return agent(request), style, extra
    return answer

solver = functools.partial(make(Agent("ada"), "brief"), extra=1)
"""


def described(source):
    notebook = {"__name__": "__main__"}
    exec(source, notebook)
    return describe(notebook["solver"])


def test_the_same_cell_gives_the_same_function_wherever_it_stands():
    assert described(CELL) == described("# A remark.\nUNUSED = 1\n" + CELL)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Answer:", "Think:"),
        ('"temperature": 0', '"temperature": 1'),
        ('"y"}', '"z"}'),
        ("zeros", "ones"),
        ("[A-D]", "[A-E]"),
        ("small", "large"),
        ("strip", "title"),
        ("retries=2", "retries=3"),
        ('"!"', '"?"'),
        ("lower", "upper"),
        ("ada", "bo"),
        ("brief", "long"),
        ("extra=1", "extra=2"),
        ("style, extra\n", "extra, style\n"),
    ],
)
def test_an_edit_gives_another(old, new):
    assert described(CELL) != described(CELL.replace(old, new))


@pytest.mark.parametrize(
    "source",
    [
        "class Agent(typing.NamedTuple):\n def __call__(self, request): return {}\nsolver = Agent()",
        "class Way(enum.Enum):\n A = 1\n def ask(self): return {}\nway = Way.A\nsolver = lambda request: way.ask()",
        "class Agent:\n @staticmethod\n def __call__(request): return {}\nsolver = Agent()",
        "picks = collections.defaultdict(lambda: {})\nsolver = lambda request: picks[request]",
        "pick = operator.itemgetter({})\nsolver = lambda request: pick(request.options)",
        "models = [['small'], ['large']]\nmodel = models[{}]\nsolver = lambda request: (models, model)",
        "llm = N(model={})\nchain = N(first=N(llm=llm))\nsolver = lambda request: (chain, llm)",
        "call = urllib.request.Request('http://model.invalid/{}')\ncall.selector = ''\nsolver = lambda request: call",
    ],
)
def test_a_change_counts_wherever_it_is_held(source):
    start = "import collections, enum, operator, typing, urllib.request\nfrom argparse import Namespace as N\n"
    one, again, other = (described(start + source.format(value)) for value in (0, 0, 1))

    assert one == again != other


def test_the_order_in_which_a_set_holds_its_members_does_not_count():
    source = "import enum\nclass Way(enum.IntEnum):\n A = 0\n B = 8\nways = set([{}])\nsolver = lambda request: ways"

    assert described(source.format("Way.A, Way.B")) == described(source.format("Way.B, Way.A"))


def test_a_module_that_the_function_has_yet_to_import_counts(tmp_path, monkeypatch):
    source = "def solver(request):\n from later_model import ask\n return ask(request)"
    (module := tmp_path / "later_model.py").write_text("def ask(request): return 'A'")
    monkeypatch.syspath_prepend(tmp_path)
    before = described(source)
    module.write_text("def ask(request): return 'B'")

    assert described(source) != before
