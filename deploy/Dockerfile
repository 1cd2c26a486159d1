# From the repository's root: docker build -f deploy/Dockerfile -t tollgate:local .
FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && strip target/release/tollgate

FROM debian:trixie-slim
# The roots that verify HTTPS upstreams, JWKS servers and rediss://.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/tollgate /usr/local/bin/
# Mount the folder that holds tollgate.yaml here. A mount of the file alone misses an editor's rename.
WORKDIR /etc/tollgate
# The state file of a policy without `store`. Mount a named volume here, so that it outlives the container.
ENV STATE_DIRECTORY=/var/lib/tollgate
RUN install -d -o 65532 -g 65532 -m 0700 /var/lib/tollgate
VOLUME /var/lib/tollgate
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["tollgate"]
CMD ["run", "--listen", ":8080"]
