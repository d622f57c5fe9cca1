.PHONY: setup build demo test lint

setup:
	@scripts/setup

build: setup
	cargo build --locked --release --bin anabranch

demo: build
	target/release/anabranch demo

test: setup
	cargo test --locked --workspace

lint: setup
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
