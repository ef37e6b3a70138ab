package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/test/lab"
)

// initConfig keeps kubeadm's defaults, except where these machines and images need something else.
const initConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v%s
controlPlaneEndpoint: %s
imageRepository: %s
etcd: {local: {imageTag: %s}}
dns: {imageTag: %s}
networking: {podSubnet: %s, serviceSubnet: %s}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
failCgroupV1: false
resolvConf: %s
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%%}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
`

// baseline runs kubeadm over OpenSSH on machines that Strake has booted and prepared, so that both sides have the same
// machines, images, load balancer and pod network.
type baseline struct {
	lab.Lab
	file            *config.Cluster
	planes, workers []cluster.NodeStatus
}

func reach(ctx context.Context, l lab.Lab) (baseline, error) {
	file, err := l.File()
	if err != nil {
		return baseline{}, err
	}
	// The inventory leaves the key and the pinned host keys for OpenSSH.
	if _, err := l.Run(ctx, "inventory"); err != nil {
		return baseline{}, err
	}
	status, err := l.Status(ctx)
	b := baseline{Lab: l, file: file}
	for _, node := range status.Nodes {
		if v1.Role(node.Role) == v1.RoleControlPlane {
			b.planes = append(b.planes, node)
		} else {
			b.workers = append(b.workers, node)
		}
	}
	return b, err
}

// createWithKubeadm follows kubeadm's documentation: init, the pod network, and joins by token, control planes one at a
// time. Workers join meanwhile, all at once.
func createWithKubeadm(ctx context.Context, l lab.Lab) error {
	if _, err := l.Run(ctx, "apply", "--yes", "--until", "hosts"); err != nil {
		return err
	}
	b, err := reach(ctx, l)
	if err != nil {
		return err
	}
	join, key, err := b.init(ctx, b.planes[0])
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, node := range b.workers {
		group.Go(func() error { _, err := b.on(ctx, node, b.install(node)+join, ""); return err })
	}
	group.Go(func() (err error) {
		for _, node := range b.planes[1:] {
			flags := fmt.Sprintf(" --control-plane --certificate-key %s --apiserver-advertise-address %s", key, node.Address)
			if _, err = b.on(ctx, node, b.install(node)+join+flags, ""); err != nil {
				break
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return finish(ctx, l)
}

// init returns the join command and the certificate key.
func (b baseline) init(ctx context.Context, node cluster.NodeStatus) (join, key string, err error) {
	profile, err := bundle.Describe(b.file)
	if err != nil {
		return "", "", err
	}
	k := b.file.Kubernetes
	output, err := b.on(ctx, node, b.install(node)+`cat >init.yaml; kubeadm init --config init.yaml --upload-certs`,
		fmt.Sprintf(initConfig, node.Address, k.Version, kubeadm.Endpoint, profile.Repository, profile.EtcdTag, profile.DNSTag,
			k.PodCIDR, k.ServiceCIDR, host.PodResolvConf))
	if err != nil {
		return "", "", err
	}
	after := func(flag string) string {
		_, rest, _ := strings.Cut(output, flag+" ")
		value, _, _ := strings.Cut(strings.ReplaceAll(rest, "\n", " "), " ")
		return value
	}
	join = fmt.Sprintf("kubeadm join %s --token %s --discovery-token-ca-cert-hash %s --ignore-preflight-errors SystemVerification",
		kubeadm.Endpoint, after("--token"), after("--discovery-token-ca-cert-hash"))
	return join, after("--certificate-key"), b.addPodNetwork(ctx, node)
}

func (b baseline) addPodNetwork(ctx context.Context, node cluster.NodeStatus) error {
	admin, err := b.on(ctx, node, "cat /etc/kubernetes/admin.conf", "")
	if err != nil {
		return err
	}
	kubeconfig, err := kube.Retarget([]byte(admin), b.file.Name, fmt.Sprintf("https://%s:%d", node.Address, kubeadm.APIPort))
	if err != nil {
		return err
	}
	if err := os.WriteFile(b.Path("kubeconfig"), kubeconfig, 0o600); err != nil {
		return err
	}
	client, err := kube.Connect(kubeconfig, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Grant(ctx, kube.PodNetworkAgent)
}

func useBinaries(version string) string {
	return "ln -sf " + stage.Dir(version) + "/kube* /usr/local/bin/; "
}

// install does what Kubernetes' packages would.
func (b baseline) install(node cluster.NodeStatus) string {
	return useBinaries(b.file.Kubernetes.Version) + "echo KUBELET_EXTRA_ARGS=--node-ip=" + node.Address + " >/etc/default/kubelet; "
}

func (b baseline) on(ctx context.Context, node cluster.NodeStatus, script, stdin string) (string, error) {
	ssh := b.OpenSSH(ctx, b.file.Name, node.Address, "set -e; "+script)
	ssh.Stdin = strings.NewReader(stdin)
	return lab.Output(ssh)
}
