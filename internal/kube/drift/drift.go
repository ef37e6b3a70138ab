// Package drift compares what Strake and kubeadm put into a cluster with what is there, and puts it back. Both go by one
// merge of the wanted object with the live one, which keeps what users own. docs/drift.md has the rules.
package drift

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Wanted are the objects as a new cluster would get them.
type Wanted struct {
	Own      []*unstructured.Unstructured
	Kubeadms []object.Object
	// Unpatched are kubeadm's without the user's own patches, if there are any. What those set is always compared.
	Unpatched []object.Object
	// DNSTag is the tag of CoreDNS's image.
	DNSTag string
	// OtherNetwork says that the pod network is not Strake's, and so may do kube-proxy's work.
	OtherNetwork bool
}

// Part is one of the two programs that kubeadm runs in the cluster.
type Part string

// The parts.
const (
	CoreDNS   Part = "CoreDNS"
	KubeProxy Part = "kube-proxy"
)

// PartOf returns the part that an object belongs to, or "".
func PartOf(ref object.Ref) Part {
	switch ref.Name {
	case "coredns", "kube-dns", "system:coredns":
		return CoreDNS
	case "kube-proxy", "kubeadm:node-proxier":
		return KubeProxy
	}
	return ""
}

// workload names the object that runs a part's pods.
func (p Part) workload() *unstructured.Unstructured {
	if p == CoreDNS {
		return systemObject("apps/v1", "Deployment", "coredns")
	}
	return systemObject("apps/v1", "DaemonSet", "kube-proxy")
}

func systemObject(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: mapping{
		"apiVersion": apiVersion, "kind": kind, "metadata": mapping{"namespace": metav1.NamespaceSystem, "name": name},
	}}
}

func isWorkload(o *unstructured.Unstructured) bool { return object.RefOf(o).Group == "apps" }

// objects returns each wanted object once. kube-proxy's are left out where Cilium has taken its place.
func (w Wanted) objects(ctx context.Context, c *kube.Client) ([]*unstructured.Unstructured, error) {
	all := slices.Clone(w.Own)
	for _, o := range w.Kubeadms {
		if !slices.ContainsFunc(all, func(own *unstructured.Unstructured) bool { return object.RefOf(own) == o.Ref() }) {
			all = append(all, o.Unstructured)
		}
	}
	if !w.OtherNetwork {
		return all, nil
	}
	replaced, err := ciliumReplacesProxy(ctx, c)
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return replaced && PartOf(object.RefOf(o)) == KubeProxy }), err
}

func ciliumReplacesProxy(ctx context.Context, c *kube.Client) (bool, error) {
	config, err := c.ReadObject(ctx, systemObject("v1", "ConfigMap", "cilium-config"))
	if config == nil {
		return false, err
	}
	if mode := child(config.Object, "data")["kube-proxy-replacement"]; mode != "true" && mode != "strict" {
		return false, nil
	}
	proxy, err := c.ReadObject(ctx, KubeProxy.workload())
	return proxy == nil, err
}

// Finding is an object that is not as it is wanted.
type Finding struct {
	Ref     object.Ref
	Missing bool
	// Unfinished says that it was repaired, and its pods have yet to be restarted.
	Unfinished bool
	// Restarts says that its repair restarts the pods of its part.
	Restarts bool
	Fields   []Field
}

// Find reads each wanted object, and returns those that have drifted. It changes nothing.
func Find(ctx context.Context, c *kube.Client, w Wanted) ([]Finding, error) {
	objects, err := w.objects(ctx, c)
	if err != nil {
		return nil, err
	}
	findings := make([]Finding, len(objects))
	err = object.Each(objects, func(i int, wanted *unstructured.Unstructured) error {
		live, err := c.ReadObject(ctx, wanted)
		if err == nil {
			findings[i] = w.compare(ctx, c, wanted, live)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(findings, func(f Finding) bool { return !f.Missing && !f.Unfinished && len(f.Fields) == 0 }), ctx.Err()
}

func (w Wanted) compare(ctx context.Context, c *kube.Client, wanted, live *unstructured.Unstructured) Finding {
	next := w.merge(wanted, live)
	f := Finding{Ref: object.RefOf(wanted), Missing: live == nil, Restarts: needsRestart(live, next)}
	if f.Missing {
		return f
	}
	f.Unfinished, f.Fields = awaitsRestart(live), differences(wanted, live, next)
	if len(f.Fields) > 0 && (isWorkload(live) || live.GetKind() == "Service") {
		// Only the server can tell its defaults from what was added by hand.
		if stored, err := c.TryUpdate(ctx, next); err == nil {
			stored.Object["metadata"] = next.Object["metadata"]
			f.Fields = differences(wanted, live, stored)
		} else {
			// A webhook that is down, or a field that cannot change, must not block the plan that repairs it.
			f.Fields = slices.DeleteFunc(f.Fields, func(field Field) bool { return field.To == "" })
		}
	}
	f.Restarts = f.Restarts || isWorkload(live) && (mustRecreate(live, next) ||
		slices.ContainsFunc(f.Fields, func(field Field) bool { return strings.HasPrefix(field.Path, "spec.template.") }))
	return f
}
