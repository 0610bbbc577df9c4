#!/bin/sh
# Writes random tokens into the folder $1, unless they exist: one file per token, and `env` for sketchd.
set -eu
cd "$1"
[ ! -e env ] || exit 0

for name in read write cluster grafana; do
  od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$name"
done
echo "export READ_TOKEN=$(cat read) WRITE_TOKEN=$(cat write) CLUSTER_TOKEN=$(cat cluster)" >env
