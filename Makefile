.PHONY: setup chromium postgres nginx brokers node22 build demo test lint generate bench bench-cluster soak fuzz package

setup:
	@scripts/setup

postgres:
	@scripts/postgres install

nginx:
	@scripts/nginx install

brokers:
	@scripts/brokers install

node22:
	@scripts/node22 install

build: setup
	cargo build --locked --release --bin anabranch

package: setup
	scripts/package

demo: build
	target/release/anabranch demo

# npm writes this file last, so it marks a finished install.
NODE_MODULES = tests/node/node_modules/.package-lock.json
$(NODE_MODULES): tests/node/package-lock.json
	cd tests/node && npm ci --no-audit --no-fund

# Each version of the AI SDK has a folder of its own.
AI_SDKS = $(foreach version,6 7,tests/node/ai-sdk/$(version)/node_modules/.package-lock.json)
$(AI_SDKS): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund --loglevel error

NODE_BIN = tests/node/node_modules/.bin
WEB = client/typescript server/console examples tests/node/sdk tests/node/browser tests/node/workers tests/node/ai-sdk

# The tests of the console and of the guide drive it.
chromium:
	@scripts/setup chromium

VENV = .venv/installed
$(VENV): requirements-dev.txt client/python/pyproject.toml
	python3 -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e client/python
	touch $@

# Run it after changing a .proto file, the table of calls, the table of queue settings or a Python call.
generate: $(VENV)
	cargo run --locked --quiet --package anabranch-types --example generate
	.venv/bin/python client/python/scripts/generate.py

# cargo test also builds target/debug/anabranch, which the tests in other languages start.
test: setup chromium postgres nginx brokers node22 $(NODE_MODULES) $(AI_SDKS) $(VENV)
	cargo test --locked --workspace
	cd tests/node && npm test
	cd tests/node && AI_SDK=6 npm run test:ai-sdk
	cd tests/node && AI_SDK=7 ../../scripts/node22 run npm run test:ai-sdk
	.venv/bin/pytest --quiet client/python

lint: setup $(NODE_MODULES) $(AI_SDKS) $(VENV)
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(NODE_BIN)/prettier --log-level warn --check $(WEB)
	$(NODE_BIN)/eslint --config tests/node/eslint.config.js $(WEB) tests/node tests/bench
	$(NODE_BIN)/tsc --project client/typescript --noEmit
	$(NODE_BIN)/tsc --project tests/node/sdk/durable
	$(NODE_BIN)/tsc --project tests/node/ai-sdk/6
	$(NODE_BIN)/tsc --project tests/node/ai-sdk/7
	$(NODE_BIN)/tsc --project server/console
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo fmt --check --manifest-path tests/bench/chasqui/Cargo.toml
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	cargo run --locked --quiet --package anabranch-types --example generate -- --check
	.venv/bin/python client/python/scripts/generate.py --check

# ARGS picks rows and rounds: make bench ARGS=--help
bench: build $(NODE_MODULES) $(VENV) chromium postgres brokers
	python3 -m tests.bench $(ARGS)

bench-cluster: build postgres
	python3 -m tests.bench --cluster $(ARGS)

SEEDS ?= 0..100000
soak: setup
	SEEDS=$(SEEDS) cargo test --locked --release --workspace --test engine -- \
	  simulation::nothing simulation::no_fork

# Needs cargo-fuzz. The engine has no unsafe code, so no sanitizer, and no nightly Rust, is used.
FUZZ_SECONDS ?= 300
fuzz:
	for target in $$(cargo fuzz list); do \
	  cargo fuzz run --sanitizer none $$target -- \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=10 -dict=fuzz/text.dict || exit; \
	done
