FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
# RocksDB is compiled in, and picks its hardware CRC32C at that time.
RUN if [ "$(uname -m)" = x86_64 ]; then export RUSTFLAGS="-C target-feature=+sse4.2"; fi \
    && cargo install --locked --path server --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 999 anabranch \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /data anabranch
COPY --from=build /usr/local/bin/anabranch /usr/local/bin/
# Kubernetes' runAsNonRoot can check only a number.
USER 999:999
# The default data folder is made in here.
WORKDIR /data
VOLUME /data
# Beyond loopback the server starts only with ANABRANCH_SECRET.
ENV ANABRANCH_LISTEN=0.0.0.0:7420
EXPOSE 7420
ENTRYPOINT ["anabranch"]
CMD ["serve"]
