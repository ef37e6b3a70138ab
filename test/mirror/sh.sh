#!/bin/bash
# /bin/sh in the mirror's images. Specs want busybox's own messages, and also that a variable with a hyphen in its name
# reaches the shell's children. Upstream's busybox does both, and Debian's drops such a variable, which bash passes on.
mapfile -d '' variables </proc/self/environ
for variable in "${variables[@]}"; do
  [[ $variable =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || exec -a "$0" /bin/bash "$@"
done
exec -a "$0" /bin/busybox "$@"
