PYTHON ?= python3
PORT ?= 7870
BIN := .venv/bin
UV := .tools/uv/bin/uv
# The workers fill the cores, so more threads for linear algebra would only wait for each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: setup demo up test test-extended test-all test-wheel check format protos breaking baseline client-typescript client-go bench bench-quality bench-cost bench-writer interop chaos fuzz

# uv compiles only what it copies. Where Python may not write bytecode, our own code would be compiled at every start.
setup: .venv/.synced
	@$(BIN)/python -m compileall -q clients/hardbank protos services shared

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install --quiet "uv>=0.9"

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --python .tools/uv/bin/python
	@touch $@

demo: setup
	$(BIN)/hardbank demo

# Each service in its own process. The Orchestrator's port answers for them all.
up: setup
	$(BIN)/hardbank serve --separately --port $(PORT)

test: setup
	$(PYTEST) -m "not extended"

# Exactly what `make test` leaves out. tests/support/selection.py says what that is.
# The repeats on PostgreSQL run apart, since their servers poll it even while other tests run.
test-extended: setup
	$(PYTEST) --postgresql -m "extended and not second_database"
	$(PYTEST) --postgresql -m second_database tests/contract tests/unit/test_database.py

test-all: test test-extended

# The wheel as a user gets it: on the newest Python, with the newest dependencies. It needs micromamba.
test-wheel: $(UV)
	UV=$(UV) scripts/install_wheel.sh .tools/wheel pytest pytest-asyncio pytest-timeout
	.tools/wheel/venv/bin/pytest -p no:cacheprovider tests/wheel/video_campaign.py tests/contract/test_materials_frames.py

check: setup breaking
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos
	$(BIN)/python scripts/generate_protos.py --check
	$(BIN)/python scripts/generate_api_reference.py --check

format: setup
	$(BIN)/ruff check --quiet --fix-only .
	$(BIN)/ruff format .

protos: setup
	$(BIN)/python scripts/generate_protos.py
	$(BIN)/python scripts/generate_api_reference.py

# Fails when the protos would break a client built from any release, or from the baseline.
breaking: setup
	for image in tests/released/*/protos.binpb protos/baseline.binpb; do \
	$(BIN)/buf breaking protos --against $$image || exit; done

# Accepts the changes since the last release as they are. It leaves the releases' images alone.
baseline: setup
	$(BIN)/buf build protos --exclude-source-info --output protos/baseline.binpb

client-typescript:
	$(MAKE) -C clients/typescript

client-go: setup
	$(MAKE) -C clients/go BUF="$(CURDIR)/$(BIN)/buf"

# Campaigns on replicas and PostgreSQL, while services are killed or cut off, and the database crashes or fills.
chaos: setup
	$(BIN)/python -m tests.chaos.trial --faults $(or $(FAULTS),200) --seed $(or $(SEED),1) --lease $(or $(LEASE),3)

.tools/fuzz/.synced: | .venv/.synced
	$(UV) pip install --quiet --python $(BIN)/python --target .tools/fuzz/packages "atheris>=3"
	@touch $@

# Throws bytes at each reader, or at those that ONLY=NAME names, for CPU=600 seconds each. It keeps what it has learnt.
fuzz: setup .tools/fuzz/.synced
	@code=0; for name in $(or $(ONLY),banks predictions subtitles replies); do \
	PYTHONPATH=.tools/fuzz/packages $(BIN)/python -m tests.fuzz.run $$name --seconds $(or $(CPU),600) || code=1; done; exit $$code

# Runs the benchmarks in $(1), or those that ONLY=NAME names. One that misses its limit does not stop the others.
benchmarks = code=0; for name in $(or $(ONLY),$(1)); do echo "== $$name"; \
	$(if $(PEERS),HARDBANK_PEERS=.tools/peers/bin) $(BIN)/python -m tests.benchmarks.$$name || code=1; done; exit $$code

# All but the last, a simulation, need the public data in HARDBANK_DATA.
bench-quality: setup
	@$(call benchmarks,calibration shortcuts sampling quality)

# Simulations of a vendor's prompt cache, and of a pilot.
bench-cost: setup
	@$(call benchmarks,caching pilot)

# Simulations of a writer and a checker.
bench-writer: setup
	@$(call benchmarks,writer repair)

# PEERS=1 also times lm-eval and Inspect.
bench: setup $(if $(PEERS),.tools/peers/.synced)
	@$(call benchmarks,start_up throughput slots scale video_memory image_memory)

.tools/peers/.synced: tests/interop/requirements.txt
	$(PYTHON) -m venv .tools/peers
	.tools/peers/bin/python -m pip install --quiet -r $<
	@touch $@

# They bring PyTorch, which `make bench PEERS=1` does not need.
.tools/video-peers/.synced: tests/interop/video-requirements.txt
	$(PYTHON) -m venv .tools/video-peers
	.tools/video-peers/bin/python -m pip install --quiet -r $<
	@touch $@

# Loads and scores an export in the real datasets, Inspect, lm-eval, lmms-eval and VLMEvalKit.
interop: setup .tools/peers/.synced .tools/video-peers/.synced
	$(BIN)/pytest tests/interop/exports.py
