#!/usr/bin/env bash
# Writes a release archive and its checksum into dist/, for the platform that GOOS, GOARCH and CC name.
set -euo pipefail
cd "$(dirname "$0")/.."

go=${GO:-go}
version=${1:-$(git describe --tags --always --dirty)}
version=${version#v}
name=starling-$version-$("$go" env GOOS)-$("$go" env GOARCH)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist "$stage/$name/completions"

CGO_ENABLED=1 "$go" build -trimpath -ldflags "-s -w -X starling/node/internal/cli.version=$version" -o "$stage/$name/bin/starling" ./cmd/starling
cp -R README.md docs "$stage/$name"
scripts/notices.sh >"$stage/$name/THIRD-PARTY-NOTICES"
# The release's own binary may not run on this machine.
env -u GOOS -u GOARCH -u CC "$go" build -o "$stage/native" ./cmd/starling
for shell in bash zsh fish; do
	"$stage/native" completion "$shell" >"$stage/$name/completions/starling.$shell"
done

tar -C "$stage" --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
cd dist
shasum -a 256 "$name.tar.gz" | tee "$name.tar.gz.sha256"
