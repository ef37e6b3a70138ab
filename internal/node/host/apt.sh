# shellcheck shell=bash

# install_packages runs with Strake's own lock held. It reads $options, $packages and $updated, and its output is a log.
# shellcheck disable=SC2154
install_packages() {
  set -eu
  export DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none NEEDRESTART_SUSPEND=1
  local out apt=(apt-get --quiet --yes -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=0 -o Acquire::Retries=3
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "${options[@]}")

  # attempt COMMAND ends the run if a lock is held. Other failures may not matter: the install will tell.
  attempt() {
    out=$("$@" 2>&1) || [[ ! $out =~ $locked ]] || { echo "$out" && exit 1; }
    echo "$out"
  }
  if [ -z "$updated" ]; then
    attempt "${apt[@]}" update
    echo "strake: updated"
  fi
  if [ -n "$(ls /var/lib/dpkg/updates)" ] || [ -n "$(dpkg --audit)" ]; then
    attempt dpkg --force-confdef --force-confold --configure --pending
    attempt "${apt[@]}" --no-remove --no-install-recommends --fix-broken install
  fi
  "${apt[@]}" --no-remove --no-install-recommends install -- "${packages[@]}"
}

locked='Could not get lock [^[:cntrl:]]*|lock (was|is) locked by [^[:cntrl:]]*'
mkdir -p /run/strake
log=$(mktemp /run/strake/apt.XXXXXX)
trap 'rm -f "$log"' EXIT
status=0
# In a session of its own and with no stream of the connection's, dpkg finishes whatever becomes of that.
setsid --fork --wait flock --nonblock --close --conflict-exit-code 75 /run/strake/apt.lock \
  bash -c "$(declare -p options packages updated locked; declare -f install_packages); install_packages" \
  </dev/null &>"$log" || status=$?

if grep -qx 'strake: updated' "$log"; then echo updated; fi
if [ $status = 75 ]; then
  echo "busy: another of Strake's steps is installing packages"
elif [ $status != 0 ] && [[ $(<"$log") =~ $locked ]]; then
  holder=${BASH_REMATCH[0]}
  # dpkg gives only the holder's number.
  if [[ $holder =~ pid\ ([0-9]+)$ ]]; then holder="dpkg's $holder ($(cat "/proc/${BASH_REMATCH[1]}/comm" 2>/dev/null || true))"; fi
  echo "busy: $holder"
elif [ $status != 0 ]; then
  tail -n 15 "$log" >&2
  exit $status
fi
