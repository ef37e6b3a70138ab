package formats_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/importer/importertest"
)

func TestKubesprayGetsRangesThatFit(t *testing.T) {
	hosts := func(n int) string {
		return fmt.Sprintf("[kube_control_plane]\nc\n[kube_node]\nw[2:%d]\n[all:vars]\n", n)
	}
	for name, test := range map[string]outcome{
		"the default holds 256":  {hosts(256), []string{"!podCIDR"}},
		"300 hosts":              {hosts(300), []string{"podCIDR: 10.244.0.0/15", "note: each of the 300 nodes takes a /24", "!not imported"}},
		"3,000 hosts":            {hosts(3000), []string{"podCIDR: 10.240.0.0/12"}},
		"a range that is narrow": {hosts(300) + "kube_pods_subnet=10.233.64.0/18\nkube_service_addresses=10.233.0.0/18", []string{"podCIDR: 10.128.0.0/15", "kube_pods_subnet: not imported in full"}},
		"hosts in the defaults":  {"[kube_control_plane]\nc ip=10.244.0.5\n[kube_node]\nw ip=10.96.0.5", []string{"podCIDR: 10.129.0.0/16", "serviceCIDR: 10.128.0.0/16"}},
		"pods around Services":   {hosts(3) + "kube_pods_subnet=10.96.0.0/12", []string{"podCIDR: 10.96.0.0/12", "serviceCIDR: 10.128.0.0/16"}},
	} {
		t.Run(name, func(t *testing.T) { test.check(t, "kubespray", importertest.Write(t, "hosts.ini", test.input)) })
	}
}

func TestManyUpCloudServersGetAWiderNetwork(t *testing.T) {
	var machines strings.Builder
	for i := range 300 {
		kind := "worker"
		if i == 0 {
			kind = "master"
		}
		fmt.Fprintf(&machines, "m%d = {node_type = %q, plan = \"2xCPU-4GB\", disk_size = 50}\n", i, kind)
	}
	input := "zone = \"de-fra1\"\nmachines = {\n" + machines.String() + "}\n"
	outcome{want: []string{"cidr: 172.16.0.0/23", "podCIDR: 10.244.0.0/15", "note: the servers do not fit"}}.
		check(t, "kubespray", importertest.Write(t, "a.tfvars", input))
}
