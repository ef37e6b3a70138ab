package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/release/bundle/apt"
)

// once returns the folder of a name, which fill makes if it is not there.
func (b builder) once(name string, fill func(dir string) error) (string, error) {
	dir := b.programs(name)
	if exists(dir) {
		return dir, nil
	}
	log.Println("building", name)
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.MkdirAll(partial, 0o755); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return dir, os.Rename(partial, dir)
}

// goBuild is one run of the Go compiler in a pinned module.
type goBuild struct {
	// module is a folder under modules, which must pin path at version.
	module, path, version string
	// packages are the module's tools if there are none.
	packages      []string
	ldflags, tags string
	cgo, test     bool
}

// compile returns the folder that holds a build's programs.
func (b builder) compile(ctx context.Context, g goBuild) (string, error) {
	module := filepath.Join(b.modules, g.module)
	id, err := digest([]string{filepath.Join(module, "go.mod"), filepath.Join(module, "go.sum")}, fmt.Sprint(g))
	if err != nil {
		return "", err
	}
	return b.once(g.module+"-"+id, func(dir string) error {
		if _, err := b.sourceOf(ctx, g); err != nil {
			return err
		}
		args, packages, cgo := []string{"build"}, g.packages, "CGO_ENABLED=0"
		if g.test {
			args = []string{"test", "-c", "-vet=off"}
		}
		if len(packages) == 0 {
			packages = []string{"tool"}
		}
		if g.cgo {
			cgo = "CGO_ENABLED=1"
		}
		// Debugging information would take a fifth of the time, and upstream strips it too.
		flags := []string{"-trimpath", "-buildvcs=false", "-gcflags=all=-dwarf=false", "-ldflags=-s -w " + g.ldflags, "-tags=" + g.tags, "-o", dir + "/"}
		_, err := output(ctx, module, []string{cgo}, "go", slices.Concat(args, flags, packages)...)
		return err
	})
}

// sourceOf returns the folder of the pinned source. It refuses a pin that is not the version to be served.
func (b builder) sourceOf(ctx context.Context, g goBuild) (string, error) {
	module := filepath.Join(b.modules, g.module)
	if _, err := output(ctx, module, nil, "go", "mod", "download", g.path); err != nil {
		return "", err
	}
	listed, err := output(ctx, module, nil, "go", "list", "-m", "-f", "{{.Version}} {{.Dir}}", g.path)
	if err != nil {
		return "", err
	}
	pinned, dir, _ := strings.Cut(listed, " ")
	if pinned != "v"+g.version {
		return "", fmt.Errorf("%s pins %s at %s, and the table of releases has %s", module, g.path, pinned, g.version)
	}
	return dir, nil
}

// conda returns the folder that holds conda-forge's build of a Kubernetes release.
func (b builder) conda(ctx context.Context, version string) (string, error) {
	dir, err := b.once("conda-"+version, func(dir string) error {
		args := []string{"create", "--quiet", "--yes", "--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge", "--no-deps"}
		for _, part := range []string{"server", "node", "client"} {
			args = append(args, "kubernetes-"+part+"=="+version)
		}
		_, err := output(ctx, dir, nil, "micromamba", args...)
		return err
	})
	return filepath.Join(dir, "env", "bin"), err
}

// debian returns the root of the unpacked packages that give images their tools and libraries.
func (b builder) debian(ctx context.Context) (string, error) {
	packages := []string{
		"bash", "bind9-dnsutils", "busybox", "conntrack", "curl", "iproute2", "ipset", "iptables", "libc-bin",
		"netcat-openbsd", "nftables", "nginx", "socat",
	}
	id, err := digest(nil, packages...)
	if err != nil {
		return "", err
	}
	dir, err := b.once("debian-"+id, func(dir string) error {
		sources, err := apt.Sources("debian-13", arch)
		if err != nil {
			return err
		}
		debs, err := apt.Download(ctx, filepath.Join(dir, "apt"), sources, arch, packages)
		if err != nil {
			return err
		}
		for _, deb := range debs {
			if err := deb.Extract(ctx, filepath.Join(dir, "root")); err != nil {
				return err
			}
		}
		return os.RemoveAll(filepath.Join(dir, "apt"))
	})
	return filepath.Join(dir, "root"), err
}

func output(ctx context.Context, dir string, env []string, name string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, name, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(command.Args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
