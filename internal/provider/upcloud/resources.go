package upcloud

import (
	"encoding/json"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

func (u *upcloud) Resources(nodes []config.Node) ([]engine.Resource, error) {
	u.services = servicesOf(u.Cluster, nodes)
	if len(nodes) > 0 {
		if err := u.refuseMove(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(u.refuseUnknown(nodes), u.refuseDisks(nodes)); err != nil {
		return nil, err
	}
	u.notes = u.takeNotes(nodes)
	network := []engine.Resource{u.networkResource(len(nodes) > 0)}
	return slices.Concat(network, u.groupResources(nodes), u.balancerResources(), u.volumeResources(nodes)), nil
}

func (u *upcloud) Needs(node config.Node) []engine.Address {
	needs := []engine.Address{u.networkAddress()}
	if name := groupOf(u.settings, node); name != "" {
		needs = append(needs, groupAddress(name))
	}
	return needs
}

// Describe shows what a short name or a default comes to.
func (u *upcloud) Describe(node config.Node) []engine.Field {
	if u.catalog == nil {
		return nil
	}
	template, _ := u.catalog.template(node.Image) // Resources has refused one that is unknown.
	fields := append(sizeFields(&server{}, node), field("image", "", template.Title),
		field(sizePath(rootDisk), "", showGi(u.catalog.rootSize(node.Machine, template))))
	for i := range fields {
		fields[i].From = ""
	}
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		fields = append(fields, field(sizePath(name), "", showGi(gibibytes(node.Disks[name].Size))))
	}
	return fields
}

// Exclusive holds for a node with a kept disk, which passes to its next server even if the file now lifts the mark.
func (u *upcloud) Exclusive(node config.Node) bool {
	return slices.ContainsFunc(u.storages, func(s client.Storage) bool { return markedKeep(s) && u.heirloom(s, node) })
}

// outputs is what `strake status` shows.
type outputs struct {
	Zone    string `json:"zone"`
	Network string `json:"network,omitempty"`
	API     string `json:"apiEndpoint,omitempty"`
	// LoadBalancers has the host and port of each in the file.
	LoadBalancers map[string]string       `json:"loadBalancers,omitempty"`
	Servers       map[string]serverOutput `json:"servers,omitempty"`
}

type serverOutput struct {
	UUID    string `json:"uuid"`
	Public  string `json:"publicAddress"`
	Private string `json:"privateAddress"`
}

func (u *upcloud) Outputs() (json.RawMessage, error) {
	o := outputs{
		Zone: u.settings.Zone, Network: u.networkUUID(), API: u.Endpoint(),
		LoadBalancers: map[string]string{}, Servers: map[string]serverOutput{},
	}
	if b, ok := u.balancer(fileService); ok {
		for _, f := range b.Frontends {
			o.LoadBalancers[f.Name] = net.JoinHostPort(hostOf(b), strconv.Itoa(f.Port))
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range u.sortedServers() {
		o.Servers[s.label(nodeLabel)] = serverOutput{UUID: s.UUID, Public: s.address(client.Public), Private: s.address(client.Private)}
	}
	return json.Marshal(o)
}
