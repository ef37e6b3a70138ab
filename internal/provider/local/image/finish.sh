#!/bin/sh
# Runs inside a new Debian root, and makes it one that many containers can boot from.
set -eu
umask 022
chmod 755 /

# Each machine has an identity of its own. An empty machine-id, unlike a missing one, enables no unit at first boot.
rm -f /etc/ssh/ssh_host_* /etc/hostname /etc/resolv.conf /var/lib/dbus/machine-id /var/lib/systemd/random-seed
: >/etc/machine-id
mkdir -p /lib/modules

cd /etc/systemd
mkdir -p system-generators system.conf.d journald.conf.d

# The kernel, the clock, the hardware and the console are the host's.
for unit in \
  console-getty.service getty.target getty@.service getty-static.service systemd-logind.service \
  systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service \
  kmod-static-nodes.service modprobe@.service systemd-modules-load.service systemd-sysctl.service \
  systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount \
  dev-hugepages.mount sys-fs-fuse-connections.mount \
  sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
  systemd-journald-audit.socket systemd-pstore.service systemd-random-seed.service \
  systemd-remount-fs.service systemd-repart.service systemd-timesyncd.service \
  e2scrub_all.timer e2scrub_reap.service xfs_scrub_all.timer fstrim.timer \
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer sshd-keygen.service; do
  ln -sf /dev/null "system/$unit"
done
ln -sf /dev/null system-generators/systemd-ssh-generator

# containerd starts once Strake has configured it.
rm -f system/multi-user.target.wants/containerd.service

cat >system.conf.d/machine.conf <<'END'
[Manager]
DefaultTimeoutStopSec=3s
END

cat >journald.conf.d/machine.conf <<'END'
[Journal]
Storage=volatile
RuntimeMaxUse=64M
ReadKMsg=no
Audit=
END

cat >/etc/ssh/sshd_config.d/10-machine.conf <<'END'
HostKey /etc/ssh/ssh_host_ed25519_key
AuthenticationMethods publickey
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitRootLogin prohibit-password
UseDNS no
PrintLastLog no
END

# Debian's own prints a motd and looks for mail. It also sets the audit login id, which fails, and the login with it,
# in a machine that inherited one from whoever started it.
cat >/etc/pam.d/sshd <<'END'
@include common-auth
@include common-account
@include common-session-noninteractive
session required pam_env.so
END

# Where the host withholds CAP_SYS_RESOURCE, a limit that pam_limits cannot raise fails the session.
sed -i /pam_limits/d /etc/pam.d/sudo /etc/pam.d/sudo-i
