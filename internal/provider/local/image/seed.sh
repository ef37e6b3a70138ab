#!/bin/bash
# Runs the script in $1, and if $2 is true, a containerd beside it that only stores images. Its mounts and processes end with it.
set -euo pipefail
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
[ "$2" = true ] || exec bash -euo pipefail -c "$1"

# These would load modules, probe devices or make files outside the store.
cat >/run/containerd.toml <<'END'
version = 2
disabled_plugins = [
  "io.containerd.cri.v1.images",
  "io.containerd.cri.v1.runtime",
  "io.containerd.grpc.v1.cri",
  "io.containerd.internal.v1.opt",
  "io.containerd.nri.v1.nri",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
END
containerd --config /run/containerd.toml --log-level error </dev/null >&2 &
until [ -S /run/containerd/containerd.sock ]; do
  kill -0 $!
  sleep 0.02
done
bash -euo pipefail -c "$1"
kill $!
wait $!
# Each machine makes an identity of its own.
rm -rf /var/lib/containerd/io.containerd.grpc.v1.introspection
