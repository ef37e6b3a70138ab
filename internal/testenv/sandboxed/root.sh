#!/bin/bash
# root.sh DIR: runs as the first process of new namespaces, makes the throw-away root, and holds it until stdin ends.
set -euo pipefail
mount -t tmpfs -o mode=755 scratch "$1"
cd "$1"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
cd root

mount -t proc proc proc
# Of the kernel's settings, only the network's belong to these namespaces.
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys
for dir in dev run tmp; do mount -t tmpfs -o mode=755 "$dir" "$dir"; done
chmod 1777 tmp
for device in null zero full random urandom; do cp -a "/dev/$device" dev/; done
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
mkdir -p run/systemd/system run/lock run/sandbox/{active,enabled,broken} run/old
: >run/sandbox/calls

pivot_root . run/old
cd /
hash -r
umount --lazy /run/old
ip link set lo up
hostname sandbox
echo ready
read -r _ || true
