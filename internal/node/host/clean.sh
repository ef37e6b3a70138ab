# shellcheck shell=bash
# Removes Strake's own folders, once every part has been undone. It does not descend into a disk mounted below them.

empty() {
  [ -d "$1" ] || return 0
  find "$1" -xdev -mindepth 1 ! -type d ! -path /var/lib/strake/owner -delete
  find "$1" -xdev -type d -empty -delete 2>/dev/null || true
}

if [ -d /usr/local/bin ]; then find /usr/local/bin -maxdepth 1 -lname '/opt/strake/*' -delete; fi
empty /opt/strake
empty /var/lib/strake
rm -f /run/strake/{part-*,script.*,apt.??????} /var/lib/strake/owner
empty /var/lib/strake
