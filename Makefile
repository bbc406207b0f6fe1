# Every target sets up what it needs in .venv. Pass arguments with ARGS="...".
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick test-oldest test-sklearn test-bounds sweep sweep-brackets sweep-users lint docs pictures bench chart

demo: $(VENV)/installed
	$(BIN)/dualfit demo

# Two processes take whole files in turn. ARGS="-n 0" runs them in one.
test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# Without the tests that are marked slow: under two minutes, once the loops are compiled.
test-quick: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

# All the tests, in an environment of their own with the oldest versions that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(VENV)-oldest/bin/uv pip install --quiet --python $(VENV)-oldest/bin/python \
		--resolution lowest-direct --only-binary :all: --requirement pyproject.toml --extra test
	$(VENV)-oldest/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	NUMBA_CACHE_DIR=$(abspath $(VENV)-oldest)/numba $(VENV)-oldest/bin/pytest $(ARGS)

# scikit-learn's own installed tests, with our classes in the place of its own.
test-sklearn: $(VENV)/installed-test
	$(BIN)/python tests/sklearn_suite.py $(ARGS)

# The tests again, with every index of the compiled loops checked.
test-bounds: $(VENV)/installed-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath $(VENV))/numba-bounds $(BIN)/pytest $(ARGS)

# 9,500 hostile problems against an exact judge. ARGS=1234 replays one seed.
sweep: $(VENV)/installed-test
	PYTHONPATH=tests $(BIN)/python -m sweep $(ARGS)

# 1,000 hostile problems whose variances are known exactly. ARGS=123:124 replays one seed.
sweep-brackets: $(VENV)/installed-test
	PYTHONPATH=tests $(BIN)/python -m sweep.brackets $(ARGS)

# 3,440 ordinary problems against scikit-learn, on held-out rows. ARGS=1234 replays one seed.
sweep-users: $(VENV)/installed-test
	PYTHONPATH=tests $(BIN)/python -m user_sweep $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site, from nothing each time, with any warning as an error. Open build/site/index.html.
docs: $(VENV)/installed-docs
	rm -rf build/site build/doctrees
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs/site \
		--doctree-dir build/doctrees . build/site

# The tutorials' pictures, from the code on their pages.
pictures: $(VENV)/installed-test
	DUALFIT_REDRAW=1 $(BIN)/pytest tests/test_docs.py -k "code and (tutorials or understanding)"

# These variables override OpenBLAS's choice of kernels, which would skew the comparison.
bench: $(VENV)/installed-bench
	unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE; $(BIN)/python -m benchmarks $(ARGS)

chart: $(VENV)/installed
	$(BIN)/python -m benchmarks.chart

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
