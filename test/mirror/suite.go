package main

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
)

// suite adds the newest Kubernetes' test suite, and the images that its conformance specs run. Each has the paths,
// users and entry point of upstream's, on Debian's programs where upstream has Alpine's.
func (b builder) suite(ctx context.Context) error {
	root, err := b.debian(ctx)
	if err != nil {
		return err
	}
	g := kubernetesBuild(release.Newest())
	source, err := b.sourceOf(ctx, g)
	if err != nil {
		return err
	}
	kubernetes, err := b.compile(ctx, g)
	if err != nil {
		return err
	}
	g.packages = []string{"github.com/onsi/ginkgo/v2/ginkgo", "k8s.io/kubernetes/test/images/agnhost", "k8s.io/kubernetes/test/images/nonewprivs", "k8s.io/sample-apiserver"}
	programs, err := b.compile(ctx, g)
	if err != nil {
		return err
	}
	g.packages, g.test = []string{"k8s.io/kubernetes/test/e2e"}, true
	tests, err := b.compile(ctx, g)
	if err != nil {
		return err
	}
	for _, program := range []string{filepath.Join(programs, "ginkgo"), filepath.Join(tests, "e2e.test"), filepath.Join(kubernetes, "kubectl")} {
		if err := b.link(program, "suite", filepath.Base(program)); err != nil {
			return err
		}
	}

	listed, err := output(ctx, tests, nil, "./e2e.test", "--list-images")
	if err != nil {
		return err
	}
	images := suiteImages{builder: b, root: root, programs: programs, source: filepath.Join(source, "test/images")}
	if images.base, err = b.shellLayer(ctx, root); err != nil {
		return err
	}
	if images.tools, err = b.putLayer(root, images.addTools); err != nil {
		return err
	}
	if images.agnhost, err = b.putLayer(root, images.addAgnhost); err != nil {
		return err
	}
	for _, full := range strings.Fields(listed) {
		if ref, ok := strings.CutPrefix(full, "registry.k8s.io/"); ok {
			if err := images.put(ctx, ref); err != nil {
				return err
			}
		}
	}
	return nil
}

type suiteImages struct {
	builder
	// root is Debian's, programs holds what was built, and source is the folder of upstream's own recipes.
	root, programs, source string
	base, tools, agnhost   layer
}

// put stores an image, if a conformance spec runs it. pause and busybox come with the release.
func (s suiteImages) put(ctx context.Context, ref string) error {
	name, tag, _ := strings.Cut(path.Base(ref), ":")
	switch name {
	case "agnhost":
		return s.putImage(ref, oci.Config{Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}}, s.base, s.tools, s.agnhost)
	case "kitten", "nautilus":
		return s.putSimpleImage(s.root, ref, oci.Config{Entrypoint: []string{"/agnhost"}, Cmd: []string{"test-webserver"}}, func(tree *rootfs.Tree) {
			for _, file := range []string{name + ".jpg", "data.json"} {
				tree.File("/"+file, filepath.Join(s.source, name, "html", file), 0o644)
			}
			// A spec mounts the image as a volume, and looks in this file for the name of upstream's base.
			tree.Text("/etc/os-release", "NAME=\"A stand-in for Alpine Linux\"\n", 0o644)
		}, s.base, s.tools, s.agnhost)
	case "glibc-dns-testing":
		return s.putImage(ref, oci.Config{Cmd: []string{"bash"}}, s.base, s.tools)
	case "nginx":
		return s.putSimpleImage(s.root, ref, oci.Config{Cmd: []string{"nginx", "-g", "daemon off;"}, StopSignal: "SIGQUIT"}, s.addNginx, s.base)
	case "nonewprivs":
		return s.putSimpleImage(s.root, ref, oci.Config{Cmd: []string{"nnp"}}, func(tree *rootfs.Tree) {
			tree.File("/usr/local/bin/nnp", filepath.Join(s.programs, name), 0o6755)
		}, s.base)
	case "sample-apiserver":
		return s.putSimpleImage(s.root, ref, oci.Config{Entrypoint: []string{"/" + name}}, func(tree *rootfs.Tree) {
			tree.Program("/"+name, filepath.Join(s.programs, name))
		}, s.base)
	case "etcd":
		return s.etcd(ctx, s.root, tag, etcdVersion(release.Newest()))
	}
	return nil
}

func (s suiteImages) addTools(tree *rootfs.Tree) {
	for name, file := range map[string]string{
		"curl": "curl", "dig": "dig", "getent": "getent", "host": "host", "ip": "ip", "nc": "nc.openbsd",
		"nslookup": "nslookup", "socat": "socat1", "ss": "ss",
	} {
		tree.Program("/usr/bin/"+name, filepath.Join(s.root, "usr/bin", file))
	}
}

func (s suiteImages) addAgnhost(tree *rootfs.Tree) {
	tree.Program("/agnhost", filepath.Join(s.programs, "agnhost"))
	tree.Link("/agnhost-2", "agnhost")
	tree.Text("/uploads/.keep", "", 0o644)
	for _, file := range []string{"localhost.crt", "localhost.key"} {
		tree.File("/"+file, filepath.Join(s.source, "agnhost/porter", file), 0o644)
	}
	tree.Text("/etc/passwd", users+"user-defined-in-image:x:1000:1000::/:/bin/sh\n", 0o644)
	tree.Text("/etc/group", groups+"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n", 0o644)
}

func (s suiteImages) addNginx(tree *rootfs.Tree) {
	tree.Program("/usr/sbin/nginx", filepath.Join(s.root, "usr/sbin/nginx"))
	tree.Text("/etc/nginx/nginx.conf", "events {}\nhttp { access_log /dev/stdout; server { listen 80; root /usr/share/nginx/html; } }\n", 0o644)
	tree.Text("/usr/share/nginx/html/index.html", "Welcome to nginx!\n", 0o644)
	tree.Text("/var/lib/nginx/.keep", "", 0o644)
	tree.Text("/var/log/nginx/.keep", "", 0o644)
}

const (
	users  = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"
	groups = "root:x:0:\nnogroup:x:65534:\n"
)

//go:embed sh.sh
var shell string

func (b builder) busybox(ctx context.Context, root, tag string) error {
	shell, err := b.shellLayer(ctx, root)
	if err != nil {
		return err
	}
	return b.putImage("e2e-test-images/busybox:"+tag, oci.Config{Cmd: []string{"sh"}}, shell)
}

// shellLayer is busybox, and the bash that sh.sh needs.
func (b builder) shellLayer(ctx context.Context, root string) (layer, error) {
	busybox := filepath.Join(root, "usr/bin/busybox")
	applets, err := output(ctx, root, nil, filepath.Join(root, libraries, "ld-linux-x86-64.so.2"), "--library-path", filepath.Join(root, libraries), busybox, "--list")
	if err != nil {
		return layer{}, fmt.Errorf("list the applets of busybox: %w", err)
	}
	return b.putLayer(root, func(tree *rootfs.Tree) {
		for _, applet := range strings.Fields(applets) {
			if applet != "busybox" {
				tree.Link("/bin/"+applet, "busybox")
			}
		}
		tree.Program("/bin/busybox", busybox)
		tree.Program("/bin/bash", filepath.Join(root, "usr/bin/bash"))
		tree.Text("/bin/sh", shell, 0o755)
		tree.Text("/etc/passwd", users, 0o644)
		tree.Text("/etc/group", groups, 0o644)
		tree.Text("/root/.keep", "", 0o644)
	})
}
