# Each target builds .venv by itself. LAMMPS is conda-forge's where a conda tool is on the PATH, and
# otherwise PyPI's, from the extra `lammps`. The two must not meet in one environment.
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PIP_INSTALL := -m pip install --quiet --constraint constraints.txt
PIP := .venv/bin/python $(PIP_INSTALL)
PYTEST := -m pytest --numprocesses 2 --dist worksteal
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test test-lammps-wheel lint studies benchmark

demo: .venv/has-core
	.venv/bin/simkit run examples/quickstart.toml

test: .venv/has-extras
	.venv/bin/python $(PYTEST)

# The engine and plug-in tests on PyPI's LAMMPS, which is another release and has no embedded Python.
test-lammps-wheel: .venv/has-core
	.venv/bin/python -m venv --clear build/lammps-wheel
	build/lammps-wheel/bin/python $(PIP_INSTALL) --editable '.[lammps,dev]'
	PATH="$(CURDIR)/build/lammps-wheel/bin:$$PATH" build/lammps-wheel/bin/python $(PYTEST) \
	    tests/engines tests/recording -m "not needs_torch"

lint: .venv/has-extras
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Every script of analysis/ at its smallest scale, which shows only that the scripts run.
studies: .venv/has-extras
	rm -rf build/studies
	for script in figure2 figure3 figure4 model_card; do \
	    .venv/bin/python -m analysis.threading.$$script --folder build/studies/threading || exit; done
	for script in table2 table3 table4 figure2 figure3 figure4 figure5 figure6 contraction; do \
	    .venv/bin/python -m analysis.knots.$$script --scale smoke --folder build/studies/knots || exit; done

benchmark: .venv/has-extras
	$(PIP) topoly==1.2.1 pythonknot==0.2.0 freud-analysis==3.6.2 tidynamics==1.1.2
	.venv/bin/python benchmarks/run_all.py

.venv/has-python: .python-version
	@CONDA="$(CONDA)" PYTHON="$(PYTHON)" scripts/create_venv.sh
	@touch $@

.venv/has-core: pyproject.toml constraints.txt .venv/has-python
	$(PIP) --editable .
	touch $@

.venv/has-extras: pyproject.toml constraints.txt .venv/has-python
	$(PIP) --editable '.[ml,cluster,gpu,dev]'
	test -d .venv/conda-meta || $(PIP) --editable '.[lammps]'
	touch $@ .venv/has-core
