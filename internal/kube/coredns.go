package kube

import (
	"context"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// oldCoreDNS is the CoreDNS of a bundle from packages, which is older than the Corefile that kubeadm writes.
const oldCoreDNS = "v1.8.4"

// cacheDisable matches the lines of kubeadm's Corefile at which CoreDNS 1.8.4 exits.
var cacheDisable = regexp.MustCompile(`(?m)^[ \t]*disable[ \t]+(success|denial)\b.*\n`)

// CorefileFor returns a Corefile without what the CoreDNS of an image tag cannot read.
func CorefileFor(tag, corefile string) string {
	if tag != oldCoreDNS {
		return corefile
	}
	return cacheDisable.ReplaceAllString(corefile, "")
}

// NeedsCoreDNSFix reports whether FixCoreDNS would change anything.
func (c *Client) NeedsCoreDNSFix(ctx context.Context, tag string) (bool, error) {
	if tag != oldCoreDNS {
		return false, nil
	}
	needs := false
	err := c.call(ctx, "read CoreDNS's configuration", func(ctx context.Context) error {
		config, err := c.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
		needs = err == nil && cacheDisable.MatchString(config.Data["Corefile"])
		return ignoreNotFound(err)
	})
	return needs, err
}

// FixCoreDNS adapts kubeadm's Corefile to the CoreDNS of an image tag, and replaces the pods so that they skip their
// crash back-off.
func (c *Client) FixCoreDNS(ctx context.Context, tag string) error {
	if tag != oldCoreDNS {
		return nil
	}
	configs, pods := c.CoreV1().ConfigMaps(metav1.NamespaceSystem), c.CoreV1().Pods(metav1.NamespaceSystem)
	changed := false
	return c.call(ctx, "adapt CoreDNS's configuration", func(ctx context.Context) error {
		config, err := configs.Get(ctx, "coredns", metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		if corefile := config.Data["Corefile"]; cacheDisable.MatchString(corefile) {
			config.Data["Corefile"], changed = CorefileFor(tag, corefile), true
			if _, err := configs.Update(ctx, config, metav1.UpdateOptions{}); err != nil {
				return err
			}
		}
		if !changed {
			return nil
		}
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
		if err != nil {
			return err
		}
		for _, pod := range list.Items {
			// A pod that is scheduled may have the old file even if it has not crashed yet.
			if serving(&pod) || pod.Spec.NodeName == "" {
				continue
			}
			if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}
