# TenSEAL has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# TORCH=cpu takes PyTorch without CUDA. Nothing else comes from its index.
TORCH_INDEX ?= https://download.pytorch.org/whl
INSTALL_TORCH := $(if $(TORCH),$(INSTALL) --no-deps --index-url $(TORCH_INDEX)/$(TORCH) torch)
# Tests start hundreds of processes, and each would compile fedloom anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo deploy test test-integration test-cluster lint types install components constraints

demo: .venv/.installed
	$(BIN)/fedloom demo

# Applies manifests/$(MANIFESTS), with IMAGE as the image of each pod in it.
MANIFESTS ?= overlays/standalone
deploy:
	$(if $(IMAGE),,$(error Name the image, as in: make deploy IMAGE=registry.example.org/fedloom:1.0))
	kubectl kustomize manifests/$(MANIFESTS) | sed 's|image: fedloom$$|image: $(IMAGE)|' \
		| kubectl apply $(if $(NAMESPACE),--namespace=$(NAMESPACE)) -f -

# Neighbours stay on one worker, which so makes a file's fixtures once.
test: lint
	$(BIN)/pytest -n 2 --dist worksteal

# Needs the programs that .ci/run installs. A test whose program is missing skips, unless CI=true.
# These tests often wait for a server or a container, so a third worker fills the two cores.
test-integration: install .tools/kfp-2.15
	$(BIN)/pytest -m integration -n 3 --dist loadfile

# Runs on the Kubeflow Pipelines of the kubeconfig, after `make deploy`. See docs/kubeflow.md.
test-cluster: install
	$(if $(IMAGE),,$(error Name the image, as in: make test-cluster IMAGE=registry.example.org/fedloom:1.0))
	$(BIN)/pytest tests/cluster -m cluster -n 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# Apart from `test`, as NumPy's overloads make a first check take minutes.
types: install
	$(BIN)/mypy

install: .venv/.installed-dev

# Writes each component's component.yaml and README.md from its component.py.
components: install
	$(BIN)/python .ci/components.py

# Pins what .venv holds now, after an upgrade or a new dependency.
constraints:
	$(BIN)/python .ci/pin.py > constraints.new && mv constraints.new constraints.txt

# The schemas of the oldest Kubeflow Pipelines that compiled pipelines must suit.
.tools/kfp-2.15: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ \
		kfp-pipeline-spec==2.15.0 kfp-kubernetes==2.15.0

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing fedloom into .venv. The first time takes a few minutes."
	$(INSTALL_TORCH)
	$(INSTALL) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL_TORCH)
	$(INSTALL) --editable '.[dev,lora]'
	@touch $@ .venv/.installed
