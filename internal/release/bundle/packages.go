package bundle

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/release/bundle/apt"
	"github.com/strake-k8s/strake/internal/release/bundle/tool"
)

// imageSystem gives the images their libraries, and etcd: Debian 12's is too old for kubeadm.
const imageSystem = "debian-13"

// ingredients are the unpacked packages that images are made of.
type ingredients struct {
	// conda is a folder of programs, and debian the root of a system whose libraries are in the folder libraries.
	conda, debian, libraries string
}

// assemble fills b from conda-forge and Debian.
func (s *Store) assemble(ctx context.Context, w *workspace, b *Bundle, note func(string)) error {
	sources, err := s.AptSources(imageSystem, b.Arch)
	if err != nil {
		return err
	}
	platform, machine := "linux-64", "x86_64"
	if b.Arch == "arm64" {
		platform, machine = "linux-aarch64", "aarch64"
	}
	prefix := filepath.Join(w.scratch, "conda")
	from := ingredients{
		conda:     filepath.Join(prefix, "bin"),
		debian:    filepath.Join(w.scratch, "debian"),
		libraries: "/usr/lib/" + machine + "-linux-gnu",
	}

	note("downloading Kubernetes from conda-forge, and etcd and libraries from Debian")
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return unpackConda(both, prefix, platform, b.Profile.Version) })
	group.Go(func() error { return unpackDebian(both, filepath.Join(w.scratch, "apt"), from.debian, sources, b.Arch) })
	if err := group.Wait(); err != nil {
		return err
	}

	for _, name := range b.Profile.Binaries() {
		if b.Binaries[name], err = w.putFile(filepath.Join(from.conda, name)); err != nil {
			return err
		}
	}
	for _, image := range b.Profile.Images {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		note("assembling " + image.Ref)
		if b.Images[image.Ref], err = from.image(w, image.Ref, b.Arch); err != nil {
			return fmt.Errorf("assemble %s: %w", image.Ref, err)
		}
	}
	return nil
}

func unpackConda(ctx context.Context, prefix, platform, version string) error {
	micromamba := tool.Tool{
		Name:    "micromamba",
		Install: "install it (https://mamba.readthedocs.io), or set bundle.from to upstream",
		// The programs run on nodes, so this computer's glibc does not matter. This is Ubuntu 22.04's, the oldest.
		Env: []string{"CONDA_OVERRIDE_GLIBC=2.35"},
	}
	args := []string{
		"create", "--yes", "--prefix", prefix, "--platform", platform,
		"--override-channels", "--channel", "conda-forge", "--no-deps", "coredns==" + packagesDNS,
	}
	for _, part := range []string{"server", "node", "client"} {
		args = append(args, "kubernetes-"+part+"=="+version)
	}
	if _, err := micromamba.Run(ctx, args...); err != nil {
		return fmt.Errorf("%w\nconda-forge has only some releases: "+
			"`micromamba search -c conda-forge kubernetes-server` lists them, and bundle.from: upstream has all", err)
	}
	return nil
}

func unpackDebian(ctx context.Context, state, root, sources, arch string) error {
	debs, err := apt.Download(ctx, state, sources, arch,
		[]string{"etcd-server", "iptables", "nftables", "conntrack", "ipset", "busybox-static"})
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if deb.Name() == "etcd-server" {
			version, err := deb.Control(ctx, "Version")
			if err != nil {
				return err
			}
			if !strings.HasPrefix(version, packagesEtcd+"-") {
				return fmt.Errorf("the etcd of Debian 13 is now %s, and this Strake would tag it %s: "+
					"upgrade Strake, or set bundle.from to upstream", version, packagesEtcd)
			}
		}
		if err := deb.Extract(ctx, root); err != nil {
			return err
		}
	}
	return nil
}
