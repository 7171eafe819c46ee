# Build from the repository's root: docker build -f scripts/docker/Dockerfile -t starling .
# The image trains on the CPU, or is a seed. It holds none of CUDA's libraries.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=1 go build -trimpath -ldflags "-s -w -X starling/node/internal/cli.version=${VERSION}" -o /out/usr/local/bin/starling ./cmd/starling \
    && mkdir -p /out/usr/share/doc/starling /state \
    && scripts/notices.sh >/out/usr/share/doc/starling/THIRD-PARTY-NOTICES

FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /out /
COPY --from=build --chown=65532:65532 /state /var/lib/starling
# The node's home and its cache of models are both under this.
ENV HOME=/var/lib/starling
VOLUME /var/lib/starling
USER 65532:65532
EXPOSE 7413/tcp 7413/udp
ENTRYPOINT ["starling"]
CMD ["seed"]
