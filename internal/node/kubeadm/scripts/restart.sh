# shellcheck shell=bash
# Ends the control plane's containers, which the kubelet then starts again. Moving the manifests away and back, as
# kubeadm's documentation does, would leave no control plane if the node went down in between.
for name in kube-apiserver kube-controller-manager kube-scheduler; do
  for id in $(containers_of $name); do
    ctr -n k8s.io tasks kill --signal SIGTERM "$id" 2>/dev/null || true
  done
done
# One that has been crashing on an expired certificate would sit out a back-off of minutes, which the kubelet forgets.
systemctl restart kubelet
