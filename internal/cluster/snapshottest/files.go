package snapshottest

import (
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
)

// Two versions of Kubernetes, as File takes them.
const (
	V133 = "version: 1.33.4"
	V134 = "version: 1.34.3"
)

// File returns the text of a cluster file. kubernetes is the inside of that mapping.
func File(kubernetes string, pools ...string) string {
	return fmt.Sprintf("{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}}, kubernetes: {%s}, pools: {%s}}",
		kubernetes, strings.Join(pools, ", "))
}

// Planes returns a pool of control planes, for File.
func Planes(nodes string) string { return "control: {role: control-plane, nodes: {" + nodes + "}}" }

// Workers returns a pool of workers, for File.
func Workers(nodes string) string { return "workers: {nodes: {" + nodes + "}}" }

// Small is a file with the control plane c1 and the workers a, b and c.
func Small() string {
	return File(V134, Planes("c1: {}"), Workers("a: {labels: {tier: web}}, b: {}, c: {}"))
}

// HA is a file with the control planes c1, c2 and c3 and the workers a and b.
func HA() string { return HAWith(V134) }

// HAWith is HA with other settings of Kubernetes.
func HAWith(kubernetes string) string {
	return File(kubernetes, Planes("c1: {}, c2: {}, c3: {}"), Workers("a: {}, b: {}"))
}

// WithEtcdTag is HA at a version of Kubernetes, with an image tag for etcd.
func WithEtcdTag(version, tag string) string {
	return HAWith(version + ", kubeadm: {cluster: {etcd: {local: {imageTag: " + tag + "}}}}")
}

// WithBundle adds the inside of a bundle mapping to a file.
func WithBundle(text, bundle string) string {
	return strings.Replace(text, "name: demo", "name: demo, bundle: {"+bundle+"}", 1)
}

// Parse reads a file that has to be valid.
func Parse(t T, text string) *config.Cluster {
	t.Helper()
	rules := config.Rules{Name: "local", Honours: []config.Feature{
		config.FeatureMounts,
		config.FeatureImage, config.FeatureCount, config.FeaturePrivateAddress, config.FeatureStopped, config.FeatureCPU,
	}}
	file, err := config.Parse("/cluster.yaml", []byte(text), []config.Rules{rules})
	Must(t, err)
	return file
}
