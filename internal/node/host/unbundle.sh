# shellcheck shell=bash
# Undoes what a bundled runtime has set up beside its files. It follows runtime.sh.
unlink_plugins
[ ! -d /opt/cni/bin ] || find /opt/cni/bin -maxdepth 1 -lname '/opt/strake/runtime/*' -delete
rmdir /opt/cni/bin /opt/cni 2>/dev/null || true

# A distribution's unit that was enabled before is enabled again, in place of the one that is gone.
wanted=/etc/systemd/system/multi-user.target.wants/containerd.service
if [ -L $wanted ] && [ ! -e $wanted ]; then
  rm $wanted
  systemctl enable --quiet containerd.service || true
fi
