# shellcheck shell=bash

# What Strake mounted since the machine started, in fstab's format. It is how a mount with no fstab line is known.
mounted=/run/strake/disks

# The mount points that have a guard, in the same format. It outlasts a restart, as they do.
guards=/etc/strake/guarded-mounts

# ours is an awk condition that holds for Strake's lines.
# shellcheck disable=SC2016
ours='$1 !~ /^#/ && $4 ~ /(^|,)x-strake\.disk(,|$)/'

lines() {
  if [ -e /etc/fstab ]; then awk "$ours"' { print "fstab", $0 }' /etc/fstab || return; fi
  if [ -e "$mounted" ]; then awk "$ours"' { print "mounted", $0 }' "$mounted" || return; fi
  if [ -e "$guards" ]; then awk "$ours"' { print "guarded", $0 }' "$guards" || return; fi
  echo listed
}
