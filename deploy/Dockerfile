# From the root of a checkout: docker build --file deploy/Dockerfile --tag tensord .
FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
WORKDIR /source
COPY . .
# The mount keeps the toolchain, conda's packages and ccache from one build to the next.
RUN --mount=type=cache,target=/root/.cache CONDA_PKGS_DIRS=/root/.cache/conda ./dev package --only=tarball
RUN deploy/image-root.sh dist/tensord-*.tar.gz /image && chown 65532:65532 /image/var/lib/tensord

# No shell and no package manager.
FROM scratch
COPY --from=build /image/ /
ENV PATH=/opt/tensord/bin
USER 65532:65532
EXPOSE 7070 7071
ENTRYPOINT ["tensord"]
# The server refuses these until further flags say who may call: see docs/install.md.
CMD ["--listen=0.0.0.0:7070", "--http_listen=0.0.0.0:7071"]
