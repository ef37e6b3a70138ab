package cluster

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/inventory"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// Login connects to a node as its SSH user, and to no other.
func (c *Cluster) Login(ctx context.Context, node string) (*remote.Conn, error) {
	w, err := c.observeMachines(ctx, nil)
	if err != nil {
		return nil, err
	}
	m := w.member(node)
	if m == nil {
		return nil, fmt.Errorf("there is no node %q; there are %s", node, w.someNames())
	}
	for _, s := range m.sites() {
		switch machine := s.get().machine; machine.Status {
		case provider.Running:
			return c.access.Login(ctx, s.node, machine)
		case provider.Stopped:
			return nil, fmt.Errorf("%s is stopped", node)
		}
	}
	return nil, fmt.Errorf("%s has no machine yet: run `strake apply`", node)
}

func (w *world) someNames() string {
	const most = 10
	var names []string
	for _, m := range w.members[:min(most, len(w.members))] {
		names = append(names, m.Name)
	}
	if len(w.members) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// sshFolder holds the files that an inventory names.
func (c *Cluster) sshFolder() string { return c.Folder.Path("ssh") }

// Inventory returns an Ansible inventory of the nodes that have machines. It contacts none.
func (c *Cluster) Inventory(ctx context.Context, format v1.InventoryFormat) ([]byte, error) {
	w, err := c.observeMachines(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, m := range w.members {
		m.keepMachine()
	}
	return inventory.Render(c.access, w.inventoryHosts(), format, c.sshFolder())
}

func (w *world) writeInventory() error {
	if w.File.Inventory == nil {
		return nil
	}
	return inventory.Write(w.access, w.inventoryHosts(), *w.File.Inventory, w.sshFolder())
}

func (w *world) inventoryHosts() []inventory.Host {
	var hosts []inventory.Host
	for _, m := range filter(w.members, (*member).managed) {
		if v := m.site.get(); v.exists() {
			hosts = append(hosts, inventory.Host{Node: m.Node, Machine: v.machine, Address: v.address})
		}
	}
	return hosts
}
