#!/bin/sh
# probe.sh REPORT SECONDS NAME=URL...: fetch each URL until it has answered. If some have not when the time is up,
# say why in the file REPORT and fail. Runs in busybox.
set -fu
report=$1
deadline=$(($(date +%s) + $2))
shift 2
while :; do
  pending='' problems=''
  for target; do
    if ! output=$(timeout 3 wget -q -O /dev/null "${target#*=}" 2>&1); then
      pending="$pending $target"
      output=${output#Terminated}
      problems="$problems${problems:+; }${target%%=*}: ${output:-no answer within 3 s}"
    fi
  done
  [ -n "$pending" ] || exit 0
  if [ "$(date +%s)" -ge "$deadline" ]; then
    printf '%s\n' "$problems" >"$report"
    exit 1
  fi
  # shellcheck disable=SC2086 # Targets hold no spaces.
  set -- $pending
  sleep 0.2
done
