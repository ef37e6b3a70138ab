#!/bin/bash
# Starts or restarts the test's sshd as systemd would: it stops only the listener, and returns once the new one is up.
set -euo pipefail
case $* in
"start ssh.service") ;;
"try-restart ssh.service")
  pid=$(</run/sshd.pid)
  kill "$pid"
  while [ -e "/proc/$pid/fd/0" ]; do sleep 0.01; done
  ;;
*)
  echo "the test's systemctl does not know: $*" >&2
  exit 1
  ;;
esac

rm -f /run/sshd.pid
# With -r, OpenSSH before 9.8 reads its host keys only at the start, as later versions always do.
setsid /usr/local/sbin/sshd -D -r -E /etc/ssh/log </dev/null >/dev/null 2>&1 &
until [ -s /run/sshd.pid ]; do
  kill -0 "$!"
  sleep 0.01
done
