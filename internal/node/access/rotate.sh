#!/bin/bash
# rotate.sh PATH PUBLIC_KEY PORT: install the host key on stdin, and end once sshd serves it.
set -euo pipefail
path=$1 public=$2 port=$3

umask 077
new=$(mktemp "$path.XXXXXX")
trap 'rm -f "$new" "$new.pub"' EXIT
cat >"$new"
# A key that arrived cut short must never become the only one.
ssh-keygen -y -f "$new" >"$new.pub"
[[ $(<"$new.pub") == "$public"* ]]
chmod 644 "$new.pub"
sync "$new" "$new.pub"

# sshd goes by the private file, and complains of a public one that does not match.
rm -f "$path.pub"
mv "$new" "$path"
mv "$new.pub" "$path.pub"
sync "${path%/*}"

# A restart, since a reload returns before it is done and can lose the socket under socket activation. Sessions
# survive it (KillMode=process). Where each connection starts its own sshd, the unit is inactive and this does nothing.
systemctl try-restart ssh.service

for _ in {1..20}; do
  for address in 127.0.0.1 ::1; do
    served=$(ssh-keyscan -t ed25519 -p "$port" $address 2>/dev/null) || true
    [[ $served != *"$public"* ]] || exit 0
  done
  sleep 0.1
done
echo "sshd does not serve the new host key on port $port: it must run as ssh.service, with HostKey $path" >&2
exit 1
