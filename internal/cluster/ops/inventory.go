package ops

import (
	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/node/inventory"
)

// Inventory returns an Ansible inventory of the nodes that have machines. It contacts none.
func (r *Runner) Inventory(format v1.InventoryFormat) ([]byte, error) {
	return inventory.Render(r.env.Access, r.inventoryHosts(), format, records.SSHFolder(r.env.Folder))
}

// WriteInventory writes the inventory that the file asks for, if it asks for one.
func (r *Runner) WriteInventory() error {
	if r.File.Inventory == nil {
		return nil
	}
	return inventory.Write(r.env.Access, r.inventoryHosts(), *r.File.Inventory, records.SSHFolder(r.env.Folder))
}

func (r *Runner) inventoryHosts() []inventory.Host {
	var hosts []inventory.Host
	for _, n := range model.Filter(r.Nodes, (*model.Node).Active) {
		if v := r.State(n.Current); v.Exists() {
			hosts = append(hosts, inventory.Host{Node: n.Node, Machine: v.Instance, Address: v.Address})
		}
	}
	return hosts
}
