PYTHON ?= python3
BIN := .venv/bin
MODELS := server/maskworld_server/models

.PHONY: demo test lint schema household-model tools-model learned-household science

demo: .venv/demo-ready
	$(BIN)/maskworld demo
	$(BIN)/maskworld demo --world learned-household-v0

# PEERS=1 adds the tests that need a slow outside program, which .ci/run installs.
test: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(if $(PEERS),,-m 'not peer')

# PLC2701: no package imports another's private names.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select PLC2701 envs server
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

schema: .venv/ready
	$(BIN)/python -c 'import json; from maskworld_envs.tools.spec.models import Spec; \
		print(json.dumps(Spec.model_json_schema(), indent=2))' > docs/world.schema.json

household-model: .venv/ready
	$(BIN)/python -m maskworld_server.training --world household --out $(MODELS)/household-small

tools-model: .venv/ready
	$(BIN)/python -m maskworld_server.training --world apps-v1 --out $(MODELS)/tools-small \
		--steps 4000 --vocabulary-examples 25000

HOUSE := runs/learned-household
learned-household: .venv/ready
	$(BIN)/maskworld record household --episodes 4000 --explore 0.5 --mistakes 0.3 --max-steps 40 --out $(HOUSE).jsonl
	$(BIN)/maskworld record household --episodes 2000 --seed 1 --explore 0.9 --max-steps 30 --out $(HOUSE).jsonl
	$(BIN)/maskworld record household --split test --episodes 300 --explore 0.5 --mistakes 0.3 --max-steps 40 --out $(HOUSE)-test.jsonl
	$(BIN)/maskworld learn $(HOUSE).jsonl --name house --holdout 0.1 --simulator household --out $(HOUSE) --force
	$(BIN)/maskworld eval $(HOUSE)-test.jsonl --world $(HOUSE) --simulator household --simulator-steps 5000 --limit 400 --out $(HOUSE)-report
	$(BIN)/python -m maskworld_server.training.ship $(HOUSE) $(HOUSE)-report learned-household-v0

SCIENCE := runs/science
RECORD_SCIENCE := $(BIN)/maskworld record scienceworld --explore 0.25 --max-steps 30 \
	--only find-plant,find-animal,find-non-living-thing
science: .venv/ready
	$(RECORD_SCIENCE) --episodes 2400 --mistakes 0.6 --out $(SCIENCE).jsonl
	$(RECORD_SCIENCE) --split test --episodes 90 --mistakes 0.3 --out $(SCIENCE)-test.jsonl
	$(BIN)/maskworld learn $(SCIENCE).jsonl --name science --holdout 0.1 --simulator scienceworld --out $(SCIENCE) --force
	$(BIN)/maskworld eval $(SCIENCE)-test.jsonl --world $(SCIENCE) --simulator scienceworld --simulator-steps 5000 --limit 800 --out $(SCIENCE)-report
	$(BIN)/python -m maskworld_server.training.ship $(SCIENCE) $(SCIENCE)-report science-v0

.venv/demo-ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[demo]'
	touch $@

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[server,dev]'
	touch $@
