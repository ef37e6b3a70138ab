package main

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/release"
)

// runtime adds the three projects' releases, with the checksum files that each publishes.
func (b builder) runtime(ctx context.Context, r release.Runtime) error {
	part := b.served("parts", fmt.Sprintf("runtime-%s-%s-%s", r.Containerd, r.Runc, r.CNIPlugins))
	if exists(part) {
		return nil
	}
	if err := errors.Join(b.containerd(ctx, r.Containerd), b.runc(ctx, r.Runc), b.cniPlugins(ctx, r.CNIPlugins)); err != nil {
		return err
	}
	return create(part, writeText(""))
}

func (b builder) containerd(ctx context.Context, version string) error {
	const module = "github.com/containerd/containerd/v2"
	dir, err := b.compile(ctx, goBuild{module: "containerd", path: module, version: version, ldflags: "-X " + module + "/version.Version=v" + version})
	if err != nil {
		return err
	}
	for _, name := range []string{"containerd", "containerd-static"} {
		file := fmt.Sprintf("containerd/containerd/releases/download/v%s/%s-%[1]s-linux-%[3]s.tar.gz", version, name, arch)
		if err := b.putArchive(file, ".sha256sum", "bin/", dir); err != nil {
			return err
		}
	}
	return nil
}

func (b builder) cniPlugins(ctx context.Context, version string) error {
	const module = "github.com/containernetworking/plugins"
	plugins := goBuild{module: "cni", path: module, version: version, ldflags: "-X " + module + "/pkg/utils/buildversion.BuildVersion=v" + version}
	dir, err := b.compile(ctx, plugins)
	if err != nil {
		return err
	}
	source, err := b.sourceOf(ctx, plugins)
	if err != nil {
		return err
	}
	file := fmt.Sprintf("containernetworking/plugins/releases/download/v%s/cni-plugins-linux-%s-v%[1]s.tgz", version, arch)
	return b.putArchive(file, ".sha256", "./", dir, filepath.Join(source, "LICENSE"), filepath.Join(source, "README.md"))
}

func (b builder) crictl(ctx context.Context, version string) error {
	file := fmt.Sprintf("kubernetes-sigs/cri-tools/releases/download/v%s/crictl-v%[1]s-linux-%s.tar.gz", version, arch)
	if exists(b.served("files", file+".sha256")) {
		return nil
	}
	const module = "sigs.k8s.io/cri-tools"
	dir, err := b.compile(ctx, goBuild{module: "crictl", path: module, version: version, ldflags: "-X " + module + "/pkg/version.Version=v" + version})
	if err != nil {
		return err
	}
	return b.putArchive(file, ".sha256", "./", dir)
}

func (b builder) runc(ctx context.Context, version string) error {
	dir, err := b.compile(ctx, goBuild{
		module: "runc", path: "github.com/opencontainers/runc", version: version,
		cgo: true, tags: "seccomp,netgo,osusergo,urfave_cli_no_docs", ldflags: "-extldflags=-static",
	})
	if err != nil {
		return err
	}
	folder := "opencontainers/runc/releases/download/v" + version
	sum, err := b.putFile(folder+"/runc."+arch, writeFile(filepath.Join(dir, "runc")))
	if err != nil {
		return err
	}
	// The real list covers every architecture, and is signed in the clear.
	other := strings.Repeat("0", len(sum))
	return b.putText(folder+"/runc.sha256sum", fmt.Sprintf(`-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA512

%s  runc.386
%s  runc.%s
%[1]s  runc.s390x
-----BEGIN PGP SIGNATURE-----

bm90IHNpZ25lZA==
-----END PGP SIGNATURE-----
`, other, sum, arch))
}

// putArchive adds a gzipped tar of a folder's programs and some other files, and a file with its checksum.
func (b builder) putArchive(file, checksumSuffix, prefix, dir string, others ...string) error {
	programs, _ := filepath.Glob(filepath.Join(dir, "*"))
	sum, err := b.putFile(file, func(w io.Writer) error {
		zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
		archive := tar.NewWriter(zipper)
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: prefix, Mode: 0o755}); err != nil {
			return err
		}
		for _, source := range append(programs, others...) {
			info, err := os.Stat(source)
			if err != nil {
				return err
			}
			if err := archive.WriteHeader(&tar.Header{Name: prefix + info.Name(), Mode: int64(info.Mode().Perm()), Size: info.Size()}); err != nil {
				return err
			}
			if err := writeFile(source)(archive); err != nil {
				return err
			}
		}
		return errors.Join(archive.Close(), zipper.Close())
	})
	if err != nil {
		return err
	}
	return b.putText(file+checksumSuffix, sum+"  "+path.Base(file)+"\n")
}
