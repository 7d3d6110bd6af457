# From the root of the repository: docker build -f deploy/Dockerfile -t cachetail:0.1.0 .

FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin cachetail \
    && install -s target/release/cachetail /usr/local/bin/

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/cachetail cachetail \
    && install -d -o cachetail -g cachetail /var/lib/cachetail
# For servers with a public CA, and for a named mysql.time_zone.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
COPY --from=build /usr/local/bin/cachetail /usr/local/bin/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV CACHETAIL_STATE_DIR=/var/lib/cachetail CACHETAIL_HTTP__LISTEN=0.0.0.0:9464
# Every command looks for cachetail.toml here unless it is given --config.
WORKDIR /etc/cachetail
VOLUME /var/lib/cachetail
EXPOSE 9464
HEALTHCHECK CMD ["cachetail", "status", "--address", "127.0.0.1:9464"]
ENTRYPOINT ["cachetail"]
CMD ["run"]
