package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/test/lab"
)

const upgradeFile = "test/e2e/testdata/upgrade.yaml"

// The upgrade is the step to the newest version.
var from, to = release.All()[len(release.All())-2], release.Newest()

func (b bench) upgrade(ctx context.Context) error {
	return b.compare(b.underLoad(ctx, "kubeadm", upgradeWithKubeadm, false), b.underLoad(ctx, "Strake", applyToFinish, true))
}

// availability is Strake's side of upgrade alone.
func (b bench) availability(ctx context.Context) error {
	for range b.runs {
		if _, err := b.underLoad(ctx, "Strake", applyToFinish, true).run(); err != nil {
			return err
		}
	}
	return nil
}

// underLoad times an upgrade of a cluster that Strake has made, with two clients busy on it. With replace, it then also
// replaces the first control plane, which is not timed.
func (b bench) underLoad(ctx context.Context, name string, upgrade func(context.Context, lab.Lab) error, replace bool) side {
	return side{name, func() (took cost, err error) {
		err = b.with(ctx, upgradeFile, func(l lab.Lab) error {
			file, err := l.File()
			if err != nil {
				return err
			}
			if err := l.Edit(file.Kubernetes.Version, from.Patch); err != nil {
				return err
			}
			if err := applyToFinish(ctx, l); err != nil {
				return err
			}
			c, err := reach(ctx, l)
			if err != nil {
				return err
			}
			seen, err := l.Under(ctx, c.file.Name, c.workers[0].Address, func() error {
				if err := l.Edit(from.Patch, to.Patch); err != nil {
					return err
				}
				if took, err = timed(func() error { return upgrade(ctx, l) }); err != nil || !replace {
					return err
				}
				fmt.Printf("  upgraded in %s, at %s\n", took.wall.Round(time.Second), time.Now().Format(time.TimeOnly))
				return apply(ctx, l, "--replace", c.planes[0].Name)
			})
			fmt.Printf("  %s: %s\n", name, seen)
			return err
		})
		return took, err
	}}
}

// upgradeWithKubeadm follows kubeadm's documentation, node by node. Strake stages the new programs and images, on all
// nodes at once, in place of apt.
func upgradeWithKubeadm(ctx context.Context, l lab.Lab) error {
	if _, err := l.Run(ctx, "apply", "--yes", "--until", "hosts"); err != nil {
		return err
	}
	c, err := reach(ctx, l)
	if err != nil {
		return err
	}
	// kubeadm keeps the tags that the cluster was made with, and both sides are to end with the same etcd and CoreDNS.
	settings, err := l.Kubectl(ctx, "-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml")
	if err != nil {
		return err
	}
	if err := l.Deploy(ctx, strings.NewReplacer(from.Etcd, to.Etcd, from.CoreDNS, to.CoreDNS).Replace(settings)); err != nil {
		return err
	}
	const flags = " --ignore-preflight-errors SystemVerification"
	upgrade := "kubeadm upgrade apply --yes v" + to.Patch
	for _, node := range append(c.planes, c.workers...) {
		if _, err := c.on(ctx, node, stage.Dir(to.Patch)+"/"+upgrade+flags, ""); err != nil {
			return err
		}
		upgrade = "kubeadm upgrade node"
		if _, err := l.Kubectl(ctx, "drain", node.Name, "--ignore-daemonsets", "--timeout=5m"); err != nil {
			return err
		}
		if _, err := c.on(ctx, node, useBinaries(to.Patch)+"systemctl daemon-reload; systemctl restart kubelet", ""); err != nil {
			return err
		}
		if _, err := l.Kubectl(ctx, "uncordon", node.Name); err != nil {
			return err
		}
	}
	return finish(ctx, l)
}
