package host

import (
	"slices"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host/agent"
)

func TestPartsThatWriteDataWaitForDisks(t *testing.T) {
	spec := testSpec(true)
	spec.Node.Disks = map[string]v1.Disk{"data": {}}
	spec.Node.Users = map[string]v1.User{"alice": {}}
	spec.Node.Services = map[string]v1.Service{"app": {}}
	items, err := Items(spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	var waiting []string
	for _, item := range items {
		if slices.Contains(item.Needs, "disk/n1/data") {
			waiting = append(waiting, item.Address.Kind())
		}
	}
	if !slices.Equal(waiting, []string{"users", "runtime", "service"}) {
		t.Errorf("these wait for the disk: %v", waiting)
	}
}

func TestNewContainerdDoesNotStartBeforeTheDisks(t *testing.T) {
	w := newMachine(t)
	w.withKubernetes()
	w.spec.Node.Disks = map[string]v1.Disk{"data": {}}
	w.Stub("apt-get", "cp "+agent.ContainerdHold+" /run/seen-by-apt; exit 1")
	w.fails("install packages")
	w.holds("/run/seen-by-apt", "[Unit]\nConditionPathExists=!"+agent.ContainerdHold+"\n")

	w.installed(testSpec(true).packages()...)
	w.apply()
	w.gone(agent.ContainerdHold)
}
