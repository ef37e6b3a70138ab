#!/bin/sh
# A machine's first process. It does what hardware and udev would have done, and becomes systemd.
# Each argument is NAME=DEVICE, for a disk whose node is in /dev.
set -eu

# Only what is under net belongs to the machine. The rest of /proc/sys is the host's.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys

# The kubelet insists on these values, and exits if it cannot set them. It gets files that already have them.
mkdir /run/sysctl
while read -r key value; do
  [ -e "/proc/sys/$key" ] || continue
  echo "$value" >"/run/sysctl/${key##*/}"
  mount --bind "/run/sysctl/${key##*/}" "/proc/sys/$key"
done <<END
kernel/keys/root_maxbytes 25000000
kernel/keys/root_maxkeys 1000000
kernel/panic 10
kernel/panic_on_oops 1
vm/overcommit_memory 1
vm/panic_on_oom 0
END

# It also needs a /dev/kmsg to open.
ln -s /dev/null /dev/kmsg

mkdir -p /dev/disk/by-id
for disk; do
  name=${disk%=*} device=${disk##*=}
  ln -s "../../$device" "/dev/disk/by-id/$name"
  # Not every kernel reads partition tables itself. partx fails on a disk that has none.
  partx --update "/dev/$device" 2>/dev/null || true
  for folder in "/sys/block/$device/${device}p"*; do
    [ -e "$folder/dev" ] || continue
    IFS=: read -r major minor <"$folder/dev"
    mknod -m 600 "/dev/${folder##*/}" b "$major" "$minor"
  done
done

mount --make-rshared /

# In a container systemd passes over each line of fstab that names a device. A bad line must not cost the machine its
# sshd, through which it is repaired.
if [ -e /etc/fstab ]; then
  mount --all --test-opts no_netdev --types nonfs,nfs4,cifs || true
fi

exec /lib/systemd/systemd
