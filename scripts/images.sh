#!/usr/bin/env bash
# Builds or pushes REGISTRY/loopkeeper-control:TAG and REGISTRY/loopkeeper-session-host:TAG.
#
#   REGISTRY       where they go, like registry.example.com/team; `localhost` if they are only built
#   TAG            by default the chart's appVersion
#   ENGINE         docker, podman or buildah; by default the first that works
#   BASE           a Debian 12 image to start from, in place of the public one
#   PLATFORM       like linux/amd64, when the nodes differ from this machine
#   SSL_CERT_FILE  a CA bundle for the downloads of the build; it stays out of the images
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "images: $*" >&2
  exit 1
}

working_engine() {
  for candidate in docker podman buildah; do
    # A Docker client with no engine behind it fails here.
    if "$candidate" info >/dev/null 2>&1; then
      echo "$candidate"
      return
    fi
  done
  fail "none of docker, podman and buildah works here; install one, or start the Docker engine"
}

build() {
  local options=()
  case $engine in
    buildah) options+=(--layers --isolation "${BUILDAH_ISOLATION:-chroot}") ;;
    docker) export DOCKER_BUILDKIT=1 ;;
  esac
  [ -z "${BASE:-}" ] || options+=(--build-arg "BASE=$BASE")
  [ -z "${PLATFORM:-}" ] || options+=(--platform "$PLATFORM")
  [ -z "${SSL_CERT_FILE:-}" ] || options+=(--secret "id=ca,src=$SSL_CERT_FILE")
  "$engine" build ${options[@]+"${options[@]}"} --target "$1" --tag "$2" .
}

push() {
  "$engine" push "$2"
}

case ${1:-} in
  build) ;;
  push) [ -n "${REGISTRY:-}" ] || fail "no registry to push to; name one: make images push REGISTRY=registry.example.com/team" ;;
  *) fail "usage: $0 build | push" ;;
esac
registry=${REGISTRY:-localhost}
registry=${registry%/}
[[ $registry != *://* ]] || fail "REGISTRY is a name, not a URL; write REGISTRY=${registry#*://}"
tag=${TAG:-$(sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/loopkeeper/Chart.yaml)}
engine=${ENGINE:-$(working_engine)}

for target in control session-host; do
  "$1" "$target" "$registry/loopkeeper-$target:$tag"
done
[ "$1" = build ] || echo "Install them with: --set image.registry=$registry --set-string image.tag=$tag"
