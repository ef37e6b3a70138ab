# shellcheck shell=bash
# Prints what a host that has just started is still doing, if anything.

# Check refuses a host that has no systemd.
[ -d /run/systemd/system ] || exit 0

case $(systemctl is-system-running 2>&1 || true) in
initializing | starting | Failed*)
  echo "systemd is still starting: $(systemctl list-jobs --no-legend 2>&1 | awk '$4 == "running" { printf "%s ", $2 }')"
  exit 0
  ;;
stopping)
  echo "the host is shutting down"
  exit 0
  ;;
esac

# Asking cloud-init takes most of a second, so it is asked only while it has left no result.
if command -v cloud-init >/dev/null && [ ! -e /run/cloud-init/result.json ] && [ ! -e /run/cloud-init/disabled ]; then
  case $(cloud-init status 2>&1 || true) in
  *running*) echo "cloud-init is still running: see /var/log/cloud-init-output.log" ;;
  esac
fi
