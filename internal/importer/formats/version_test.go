package formats_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/release"
)

func TestKubesprayKeepsItsMinorVersion(t *testing.T) {
	const hosts = "[kube_control_plane]\nc\n[kube_node]\nw\n[all:vars]\nkube_version="
	oldest := release.Oldest()
	for name, test := range map[string]outcome{
		"a full version":   {hosts + "v" + oldest.Minor + ".1", []string{"version: " + oldest.Minor + ".1\n"}},
		"no patch release": {hosts + "v" + oldest.Minor, []string{"version: " + oldest.Patch, "names no patch release", "!not imported"}},
		"one that is gone": {hosts + "v1.20.1", []string{"version: " + release.Newest().Patch, "does not install this version"}},
	} {
		t.Run(name, func(t *testing.T) { test.check(t, "kubespray", importertest.Write(t, "hosts.ini", test.input)) })
	}
}
