#!/usr/bin/env bash
# Prints the path of a root file system that stands in for the Dockerfile's base, and makes it unless it is cached.
# Like node:N-slim, it is a minimal Debian with Node in /usr/local. It needs root, debootstrap and micromamba.
set -euo pipefail
cd "$(dirname "$0")"

node_major=$(sed -n 's/^FROM node:\([0-9]*\)-slim$/\1/p' ../../deploy/Dockerfile)
if [[ -z $node_major ]]; then
  echo "The Dockerfile's base is no longer node:N-slim, so the stand-in must change too." >&2
  exit 1
fi
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sketchd
root=$cache/base-node$node_major-$(sha256sum stand-in.sh | cut -c1-12)

mkdir -p "$cache"
exec 9>"$cache/base.lock"
flock 9
if [[ ! -d $root ]]; then
  for program in debootstrap micromamba; do
    command -v $program >/dev/null || { echo "The stand-in for the base image needs $program." >&2 && exit 1; }
  done
  # Only a finished stand-in gets its name. An interrupted debootstrap may have left /proc mounted.
  work=$cache/base-unfinished
  rm -rf --one-file-system "$work"
  mkdir "$work"
  debootstrap --variant=minbase bookworm "$work/root" >"$work/log" 2>&1 || { tail "$work/log" >&2 && exit 1; }
  micromamba create --quiet --yes --prefix "$work/node" --relocate-prefix /usr/local \
    --channel conda-forge "nodejs=$node_major" >&2
  cp -a "$work"/node/{bin,lib} "$work/root/usr/local"
  # A build copies the base several times, so whatever it can't need is dropped.
  rm -rf "$work"/root/{dev/*,var/cache/apt,var/lib/apt/lists,usr/share/{doc,info,locale,man},usr/local/lib/*.a}
  mv "$work/root" "$root"
  rm -rf --one-file-system "$work"
fi
echo "$root"
