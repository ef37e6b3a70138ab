package upcloud

import (
	"encoding/json"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

func (u *upcloud) Plan(request provider.Request) (provider.Changes, error) {
	nodes := request.Nodes
	if !request.NothingStays() {
		if err := u.refuseMove(); err != nil {
			return provider.Changes{}, err
		}
	}
	services := servicesOf(u.Cluster, nodes)
	if err := errors.Join(u.refuseHalfCredentials(), u.refuseUnknown(nodes, services), u.refuseDisks(nodes)); err != nil {
		return provider.Changes{}, err
	}
	warnings := u.warnings(nodes, services)
	if !request.Destroy {
		warnings = append(warnings, u.controllerWarnings(nodes)...)
	}
	network := []engine.Resource{u.networkResource(!request.NothingStays())}
	resources := slices.Concat(network, u.groupResources(nodes), u.balancerResources(services), u.volumeResources(nodes), u.leftoverResources(request))
	return provider.Changes{
		Resources: resources, Bill: u.bill(request, resources),
		Machines: request.EachMachine(func(node config.Node) provider.MachinePlan {
			return provider.MachinePlan{Needs: u.needs(node), Fields: u.newServerFields(node), Exclusive: u.hasKeptDisk(node)}
		}),
		Warnings: warnings, Kept: append(u.kept(), u.keptLeftovers(request)...),
	}, nil
}

func (u *upcloud) needs(node config.Node) []engine.Address {
	needs := []engine.Address{u.networkAddress()}
	if name := groupOf(u.settings, node); name != "" {
		needs = append(needs, groupAddress(name))
	}
	return needs
}

// hasKeptDisk holds for a node with a kept disk, which passes to its next server even if the file now lifts the mark.
func (u *upcloud) hasKeptDisk(node config.Node) bool {
	return slices.ContainsFunc(u.storages, func(s client.Storage) bool { return markedKeep(s) && u.passesOn(s, node) })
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

func (u *upcloud) outputs() (json.RawMessage, error) {
	o := outputs{
		Zone: u.settings.Zone, Network: u.networkUUID(), API: u.endpoint(),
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
