FROM rust:1.95.0-slim-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        g++ libssl-dev make npm openssl pkg-config zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY scripts/fetch-duckdb scripts/
RUN scripts/fetch-duckdb /duckdb
ENV DUCKDB_LIB_DIR=/duckdb
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/lasthop /lasthop

FROM debian:12.12-slim
# curl is for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 lasthop \
    && install -d -o lasthop -g lasthop /data
# The binary looks for its library in ../lib.
COPY --from=build /lasthop /usr/local/bin/lasthop
COPY --from=build /duckdb/libduckdb.so /usr/local/lib/
COPY --from=build /duckdb/duckdb-LICENSE /usr/local/share/doc/duckdb/LICENSE
USER 10001
EXPOSE 19470
HEALTHCHECK --interval=10s --start-period=1m CMD ["curl", "-fsS", "http://127.0.0.1:19470/readyz"]
ENTRYPOINT ["lasthop"]
CMD ["serve", "--data", "/data", "--listen", "0.0.0.0:19470"]
