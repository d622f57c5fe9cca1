.PHONY: setup build demo test lint

setup:
	@scripts/setup

build: setup
	cargo build --locked --release --bin anabranch

demo: build
	target/release/anabranch demo

# npm writes this file last, so it marks a finished install.
NODE_MODULES = tests/node/node_modules/.package-lock.json
$(NODE_MODULES): tests/node/package-lock.json
	cd tests/node && npm ci --no-audit --no-fund

# cargo test also builds target/debug/anabranch, which the tests in tests/node start.
test: setup $(NODE_MODULES)
	cargo test --locked --workspace
	cd tests/node && npm test

lint: setup $(NODE_MODULES)
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd tests/node && npm run lint
