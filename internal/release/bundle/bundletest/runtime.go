package bundletest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"

	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Release returns the mirror's content for a part of the runtime, laid out as its project does. Each program in it is a
// script that says what it is.
func Release(c host.Component, arch string) []byte {
	var names []string
	switch c.Name {
	case host.Containerd:
		names = []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/containerd-stress", "bin/ctr"}
	case host.CNIPlugins:
		names = []string{"./LICENSE", "./README.md", "./bridge", "./loopback"}
	case bundle.Crictl:
		names = []string{"crictl"}
	default:
		return []byte(Binary(c.Name, c.Version, arch))
	}
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	out := tar.NewWriter(zipped)
	for _, name := range names {
		content := Binary(path.Base(name), c.Version, arch)
		header := &tar.Header{Name: name, Size: int64(len(content)), Mode: 0o755, Uid: 1001}
		if name != strings.ToLower(name) {
			header.Mode = 0o644
		}
		// Writes to a buffer do not fail.
		_ = out.WriteHeader(header)
		_, _ = out.Write([]byte(content))
	}
	_, _ = out.Close(), zipped.Close()
	return file.Bytes()
}

// runtimeFile returns what github.com has at a path, for any version.
func runtimeFile(at string) ([]byte, bool) {
	repository, rest, _ := strings.Cut(at, "/releases/download/v")
	version, file, _ := strings.Cut(rest, "/")
	var runcSums string
	for _, arch := range []string{"arm64", "amd64"} {
		var name, release, sumSuffix string
		switch repository {
		case "containerd/containerd":
			name, release, sumSuffix = host.Containerd, "containerd-static-"+version+"-linux-"+arch+".tar.gz", ".sha256sum"
		case "containernetworking/plugins":
			name, release, sumSuffix = host.CNIPlugins, "cni-plugins-linux-"+arch+"-v"+version+".tgz", ".sha256"
		case "kubernetes-sigs/cri-tools":
			name, release, sumSuffix = bundle.Crictl, "crictl-v"+version+"-linux-"+arch+".tar.gz", ".sha256"
		case "opencontainers/runc":
			name, release = host.Runc, "runc."+arch
		default:
			return nil, false
		}
		content := Release(host.Component{Name: name, Version: version}, arch)
		line := fmt.Sprintf("%x  %s\n", sha256.Sum256(content), release)
		switch file {
		case release:
			return content, true
		case release + sumSuffix:
			return []byte(line), true
		}
		runcSums += line
	}
	signed := "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + runcSums +
		"-----BEGIN PGP SIGNATURE-----\n\nc2lnbmF0dXJl\n-----END PGP SIGNATURE-----\n"
	return []byte(signed), file == "runc.sha256sum"
}
