# A base image for workers. Add a handler to it: see docs/deploying.md.
ARG NODE_IMAGE=node:24-bookworm-slim

FROM ${NODE_IMAGE} AS build
# librdkafka silently leaves out a codec or a way to log in when its headers are missing.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates g++ make python3 libcurl4-openssl-dev libsasl2-dev libssl-dev libzstd-dev zlib1g-dev
WORKDIR /build
COPY . .
RUN npm run setup
# npm may unpack node-rdkafka afresh, which would lose its build.
RUN mv node_modules/node-rdkafka/build /tmp/rdkafka \
 && npm prune --omit=dev --ignore-scripts \
 && mv /tmp/rdkafka node_modules/node-rdkafka/build
# Of the compilers' output, only the shared libraries are needed.
RUN rm -r node_modules/node-rdkafka/deps \
 && find node_modules/node-rdkafka/build build -type f ! -name '*.node' ! -name '*.so.1' -delete \
 && find node_modules/node-rdkafka/build build -xtype l -delete \
 && chmod +x dist/src/cli/main.js

FROM ${NODE_IMAGE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates libcurl4 libsasl2-2 libsasl2-modules-gssapi-mit libssl3 libzstd1 tini zlib1g \
 && rm -r /var/lib/apt/lists/*
# Node looks in /node_modules from every folder, so a handler can import keylane and still bring its own node_modules.
WORKDIR /node_modules/keylane
COPY --from=build /build/package.json /build/LICENSE ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/build/Release/keylane.node build/Release/
COPY --from=build /build/dist dist
RUN ln -s /node_modules/keylane/dist/src/cli/main.js /usr/local/bin/keylane \
 && install -d -o node -g node /app
WORKDIR /app
ENV NODE_ENV=production KEYLANE_HTTP_ADDRESS=0.0.0.0:9464
# The user "node", by number, because Kubernetes cannot check runAsNonRoot for a name.
USER 1000:1000
EXPOSE 9464
# Process 1 loses a SIGTERM that comes before it listens for one, and must reap the orphans of a handler's children.
ENTRYPOINT ["tini", "--", "keylane"]
CMD ["run"]
