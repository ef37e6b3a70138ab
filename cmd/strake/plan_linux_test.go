package main

import (
	"os/exec"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/provider/local/network"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/testenv"
)

func localLife(w watched) {
	testenv.Root(w.t)
	testenv.Program(w.t, "runc")
	folder := w.t.TempDir()
	w.Env, w.flags = append(w.Env, "STRAKE_LOCAL_DIR="+folder), ""
	w.Write("cluster.yaml", `apiVersion: strake/v1
kind: Cluster
name: planned
provider: {local: {egress: false}}
kubernetes: {install: false}
pools: {all: {count: 1, disks: {data: {size: 16Mi}}}}
`)
	w.outside = func() string {
		// A running machine writes to its own /var, so that is not compared.
		output, err := exec.CommandContext(w.t.Context(), "sh", "-c", `ip -o -4 address show to 10.77.0.0/16; ip route list root 10.77.0.0/16
findmnt -rno TARGET | grep -F "$0"; find "$0" -mindepth 1 \( -name var -o -name rootfs -o -name work \) -prune -o -printf '%p %C@\n' | sort`, folder).Output()
		testenv.Must(w.t, err)
		return string(output)
	}
	if !bootsMachines {
		w.plan("absent", 2)
		return
	}
	cache, err := bundle.CacheDir()
	testenv.Must(w.t, err)
	w.Env = append(w.Env, "STRAKE_CACHE_DIR="+cache)
	defer w.Strake(0, "destroy --yes")
	w.life(func() {
		w.edited("16Mi", "32Mi", func() {})
		w.stopped()
		link := network.Network{Folder: filepath.Join(folder, "planned")}.Link()
		testenv.Must(w.t, exec.CommandContext(w.t.Context(), "ip", "link", "set", link, "down").Run())
		w.plan("with its network broken", 2)
	})
}
