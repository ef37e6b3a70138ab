#!/bin/sh
# The first process of a pod. kubeadm's upgrade check runs it with an argument, and waits for it to end.
[ $# -eq 0 ] || exit 0
trap 'exit 0' INT TERM
# While the shell waits, it reaps any orphan that it inherits, and a signal ends the wait at once.
while :; do
  sleep 2147483647 &
  wait $!
done
