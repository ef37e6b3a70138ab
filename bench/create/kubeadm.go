package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/bundle"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/host"
	"github.com/strake-k8s/strake/internal/host/stage"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kubeadm"
	"github.com/strake-k8s/strake/internal/provider/local"
	"github.com/strake-k8s/strake/test/lab"
)

func describe(l lab.Lab) (*config.Cluster, error) {
	return config.Load(l.Path("cluster.yaml"), []config.Rules{local.Definition().Rules})
}

// initConfig leaves kubeadm's defaults, but for what these machines and images cannot do without.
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
	file *config.Cluster
}

// withKubeadm follows kubeadm's documentation: init, the pod network, and joins by token, control planes one at a time.
// Workers join meanwhile, all at once.
func withKubeadm(ctx context.Context, l lab.Lab) error {
	file, err := describe(l)
	if err != nil {
		return err
	}
	file.Bundle.From = v1.FromPackages
	// The inventory leaves the key and the pinned host keys for OpenSSH.
	for _, args := range [][]string{{"apply", "--yes", "--until", "hosts"}, {"inventory"}} {
		if _, err := l.Run(ctx, args...); err != nil {
			return err
		}
	}
	status, err := l.Status(ctx)
	if err != nil {
		return err
	}
	byRole := map[v1.Role][]cluster.NodeStatus{}
	for _, node := range status.Nodes {
		byRole[v1.Role(node.Role)] = append(byRole[v1.Role(node.Role)], node)
	}
	b, planes := baseline{Lab: l, file: file}, byRole[v1.RoleControlPlane]
	join, key, err := b.init(ctx, planes[0])
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, node := range byRole[v1.RoleWorker] {
		group.Go(func() error { _, err := b.on(ctx, node, join, ""); return err })
	}
	group.Go(func() (err error) {
		for _, node := range planes[1:] {
			flags := fmt.Sprintf(" --control-plane --certificate-key %s --apiserver-advertise-address %s", key, node.Address)
			if _, err = b.on(ctx, node, join+flags, ""); err != nil {
				break
			}
		}
		return err
	})
	return group.Wait()
}

// init returns the join command and the certificate key.
func (b baseline) init(ctx context.Context, node cluster.NodeStatus) (join, key string, err error) {
	profile, err := bundle.Describe(b.file)
	if err != nil {
		return "", "", err
	}
	k := b.file.Kubernetes
	output, err := b.on(ctx, node, `cat >init.yaml; kubeadm init --config init.yaml --upload-certs`,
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
	client, err := kube.Connect(kubeconfig, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.EnsureNodeReader(ctx); err != nil {
		return err
	}
	if err := client.FixCoreDNS(ctx); err != nil {
		return err
	}
	return os.WriteFile(b.Path("kubeconfig"), kubeconfig, 0o600)
}

func (b baseline) on(ctx context.Context, node cluster.NodeStatus, script, stdin string) (string, error) {
	setup := fmt.Sprintf("set -e; ln -sf %s/kube* /usr/local/bin/; echo KUBELET_EXTRA_ARGS=--node-ip=%s >/etc/default/kubelet; ",
		stage.Dir(b.file.Kubernetes.Version), node.Address)
	keys := b.Path(".strake", b.file.Name, "ssh")
	ssh := exec.CommandContext(ctx, "ssh", "-F", "/dev/null", "-o", "BatchMode=yes", "-i", keys+"/id_ed25519",
		"-o", "UserKnownHostsFile="+keys+"/known_hosts", "root@"+node.Address, setup+script)
	ssh.Stdin = strings.NewReader(stdin)
	return lab.Output(ssh)
}
