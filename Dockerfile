# A base image for workers. Add a handler to it: see docs/running/deploying.md.
# It installs the package that `npm run package` leaves beside this file.
ARG NODE_IMAGE=node:24-bookworm-slim
FROM ${NODE_IMAGE}

# These are for OIDC and Kerberos. To log in from a keytab, add krb5-user.
ARG MORE_PACKAGES="libcurl4 libsasl2-modules-gssapi-mit"
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates tini ${MORE_PACKAGES} \
 && rm -r /var/lib/apt/lists/*

# Node looks in /node_modules from every folder, so a handler can import keylane and still bring its own node_modules.
RUN --mount=type=bind,target=/context \
    npm install --prefix /opt/keylane --ignore-scripts --cache /tmp/npm /context/keylane-*.tgz \
 && ln -s /opt/keylane/node_modules /node_modules \
 && node -e "require('/node_modules/keylane/native/load.cjs').loadBinding()" \
 && rm -r /tmp/npm \
 && ln -s /node_modules/.bin/keylane /usr/local/bin/keylane \
 && install -d -o node -g node /app
WORKDIR /app
ENV NODE_ENV=production KEYLANE_HTTP_ADDRESS=0.0.0.0:9464
# The user "node", by number, because Kubernetes cannot check runAsNonRoot for a name.
USER 1000:1000
EXPOSE 9464
# Process 1 loses a SIGTERM that comes before it listens for one, and must reap the orphans of a handler's children.
ENTRYPOINT ["tini", "--", "keylane"]
CMD ["run"]
