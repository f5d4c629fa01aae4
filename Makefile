# Each target sets up what it needs. On Windows, see the README for the same steps without make.
PYTHON ?= python3
TEST_PROCESSES ?= 2

.PHONY: serve run test lint lint-js benchmark model

serve: .venv/installed
	@.venv/bin/leafscout serve

run: .venv/installed
	@.venv/bin/leafscout diagnose $(PHOTOS)

test: .venv-dev/installed
	OMP_NUM_THREADS=1 .venv-dev/bin/pytest --numprocesses $(TEST_PROCESSES) --dist loadfile

lint: .venv-dev/installed lint-js
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

lint-js: node_modules/installed
	bash .ci/lint-js

benchmark: .venv-dev/installed .venv-peer/installed
	.venv-dev/bin/python benchmarks/against_peers.py $(SETS) --peer-python .venv-peer/bin/python
	.venv-dev/bin/python benchmarks/interfaces.py $(SETS)
	.venv-dev/bin/python benchmarks/every_study.py $(SETS) $$(mktemp -d)
	.venv-dev/bin/python benchmarks/serve_load.py $(SETS)/fgvc8-fullres --quick
	.venv-dev/bin/python benchmarks/phone.py $(SETS)/fgvc8-fullres --quick
	.venv-dev/bin/python benchmarks/sequential_plan.py --quick

MODEL_SETS = $(addprefix $(SETS)/,fgvc8 atldsd mosaic plantvillage not-apple canopy web-apple-extra)
model: .venv-dev/installed
	.venv-dev/bin/leafscout train $(MODEL_SETS) --resume --recipe apple --out runs/apple
	.venv-dev/bin/leafscout train $(MODEL_SETS) --resume --recipe recipes/apple-fine-tuning.toml --out runs/apple-final

.venv/installed: REQUIREMENTS = --editable .
.venv-dev/installed: REQUIREMENTS = --editable ".[train,dev]"
# Ultralytics is AGPL, so it gets an environment of its own and is never a dependency.
.venv-peer/installed: REQUIREMENTS = ultralytics

node_modules/installed: package.json
	npm install --no-audit --no-fund --loglevel=error
	@touch $@

%/installed: pyproject.toml
	@echo "Setting up $* (once)" >&2
	@$(PYTHON) -m venv $*
	@$*/bin/python -m pip install --quiet --disable-pip-version-check $(REQUIREMENTS) >&2
	@touch $@
