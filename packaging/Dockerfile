# docker build --file packaging/Dockerfile --build-arg AGENTS=@qwen-code/qwen-code --tag acpd .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package acpd

FROM node:22-bookworm-slim
# The npm packages of the agents to include, separated by spaces.
ARG AGENTS=@qwen-code/qwen-code
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && npm install --global $AGENTS \
    && npm cache clean --force \
    && install --directory --owner node --group node /workspace
COPY --from=build /source/target/release/acpd /usr/local/bin/acpd
USER node
WORKDIR /workspace
# acpd's data directory, and the agents' own sign-in and history.
VOLUME /home/node
EXPOSE 4170
ENV ACPD_HOSTNAME=0.0.0.0
ENTRYPOINT ["tini", "--", "acpd"]
CMD ["serve"]
