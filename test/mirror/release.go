package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
)

// condaReleases are the versions for which no module is pinned, by minor version.
var condaReleases = map[string]string{"1.33": "1.33.4", "1.34": "1.34.3"}

// earlierEtcd has the image that a cluster of an earlier Strake starts from, so that a test can upgrade one. The
// proxy lacks 3.5.24, so the release before it stands in: both are below the floor for 3.6.
var earlierEtcd = map[string]struct{ tag, version string }{"1.33": {"3.5.24-0", "3.5.23"}}

// patch returns the version that the mirror has of a minor version, if it has one.
func (b builder) patch(r release.Release) string {
	if exists(filepath.Join(b.modules, kubernetesBuild(r).module)) {
		return r.Patch
	}
	return condaReleases[r.Minor]
}

func kubernetesBuild(r release.Release) goBuild {
	g := goBuild{module: "kubernetes-" + r.Minor, path: "k8s.io/kubernetes", version: r.Patch}
	major, minor, _ := strings.Cut(r.Minor, ".")
	for _, version := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		g.ldflags += fmt.Sprintf(" -X %s.gitVersion=v%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s -X %[1]s.gitTreeState=clean", version, r.Patch, major, minor)
	}
	return g
}

// release adds all that a bundle of one version holds.
func (b builder) release(ctx context.Context, r release.Release, version string) error {
	root, err := b.debian(ctx)
	if err != nil {
		return err
	}
	var programs string
	if condaReleases[r.Minor] == version {
		programs, err = b.conda(ctx, version)
	} else {
		programs, err = b.compile(ctx, kubernetesBuild(r))
	}
	if err != nil {
		return err
	}
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		path := "release/v" + version + "/bin/linux/" + arch + "/" + name
		sum, err := b.putFile(path, writeFile(filepath.Join(programs, name)))
		if err := errors.Join(err, b.putText(path+".sha256", sum)); err != nil {
			return err
		}
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"} {
		err := b.putSimpleImage(root, name+":v"+version, oci.Config{}, func(tree *rootfs.Tree) {
			tree.Program("/usr/local/bin/"+name, filepath.Join(programs, name))
			if name == "kube-proxy" {
				tree.Netfilter()
			}
		})
		if err != nil {
			return err
		}
	}
	if earlier, ok := earlierEtcd[r.Minor]; ok {
		if err := b.etcd(ctx, root, earlier.tag, earlier.version); err != nil {
			return err
		}
	}
	if r.Minor == release.Newest().Minor {
		if err := b.putText("release/stable.txt", "v"+version); err != nil {
			return err
		}
	}
	return errors.Join(
		b.etcd(ctx, root, r.Etcd, etcdVersion(r)), b.coreDNS(ctx, root, r.CoreDNS), b.pause(ctx, root, r.Pause),
		b.busybox(ctx, root, r.Busybox), b.runtime(ctx, r.Runtime), b.crictl(ctx, r.Crictl), b.addons(ctx, root, r.Addons),
		b.putText("release/stable-"+r.Minor+".txt", "v"+version))
}

func etcdVersion(r release.Release) string {
	version, _, _ := strings.Cut(r.Etcd, "-")
	return version
}

func (b builder) etcd(ctx context.Context, root, tag, version string) error {
	dir, err := b.compile(ctx, goBuild{module: "etcd-" + version, path: "go.etcd.io/etcd/server/v3", version: version})
	if err != nil {
		return err
	}
	// The tests of etcd's own upgrades run the table's versions as plain processes.
	if strings.HasPrefix(tag, version+"-") {
		if err := b.link(filepath.Join(dir, "server"), "etcd", version); err != nil {
			return err
		}
	}
	return b.putSimpleImage(root, "etcd:"+tag, oci.Config{}, func(tree *rootfs.Tree) {
		tree.Program("/usr/local/bin/etcd", filepath.Join(dir, "server"))
	})
}

// coreDNS serves the newest row's build under any tag. Most of the older ones cannot be had as modules.
func (b builder) coreDNS(ctx context.Context, root, tag string) error {
	dir, err := b.compile(ctx, goBuild{module: "coredns", path: "github.com/coredns/coredns", version: strings.TrimPrefix(release.Newest().CoreDNS, "v")})
	if err != nil {
		return err
	}
	return b.putSimpleImage(root, "coredns/coredns:"+tag, oci.Config{Entrypoint: []string{"/coredns"}}, func(tree *rootfs.Tree) {
		tree.Program("/coredns", filepath.Join(dir, "coredns"))
	})
}

// pause serves the newest Kubernetes' own program under any tag.
func (b builder) pause(ctx context.Context, root, tag string) error {
	newest := kubernetesBuild(release.Newest())
	dir, err := b.once("pause-"+newest.version, func(dir string) error {
		source, err := b.sourceOf(ctx, newest)
		if err != nil {
			return err
		}
		_, err = output(ctx, dir, nil, "gcc", "-Os", "-s", "-static", "-o", "pause", filepath.Join(source, "build/pause/linux/pause.c"))
		return err
	})
	if err != nil {
		return err
	}
	return b.putSimpleImage(root, "pause:"+tag, oci.Config{Entrypoint: []string{"/pause"}, User: "65535:65535"}, func(tree *rootfs.Tree) {
		tree.Program("/pause", filepath.Join(dir, "pause"))
	})
}
