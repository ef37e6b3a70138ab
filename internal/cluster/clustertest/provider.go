package clustertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// cloud is a provider of nothing but machines. Another image replaces one, and its successor gets a new address.
type cloud struct {
	*Process
	owner *provider.Owner
}

func (c cloud) Observe(context.Context, provider.Request) (seen provider.Observation, err error) {
	err = c.read("provider Observe", func() error {
		for _, m := range c.world.machines {
			if c.owner.Owns(provider.Object{Name: m.ID, ClusterID: m.clusterID, Address: provider.MachineAddress(m.Node), Token: m.Token}) {
				seen.Machines = append(seen.Machines, m.Machine)
			}
		}
		return nil
	})
	return seen, err
}

func (cloud) Plan(provider.Request) (provider.Changes, error) { return provider.Changes{}, nil }

func (cloud) Compare(node config.Node, machine provider.Machine) (engine.Diff, error) {
	if provider.WantedImage(node, machine.Image) != machine.Image {
		return engine.Diff{Action: engine.Replace, Reason: "the image changed"}, nil
	}
	return engine.Diff{}, nil
}

func (c cloud) Create(_ context.Context, step *engine.Step, node config.Node, _ provider.Boot) (made provider.Machine, err error) {
	err = c.write("provider Create "+node.Name, func() error {
		w := c.world
		if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.Token == step.Token }); i >= 0 {
			made = w.machines[i].Machine
			return nil
		}
		n := w.next()
		address := netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})
		made = provider.Machine{
			ID: fmt.Sprint("machine-", n), Node: node.Name, Pool: node.Pool, ControlPlane: node.ControlPlane(), Token: step.Token,
			Status: provider.Running, Image: node.Image, Address: address.String(), PrivateAddress: address,
		}
		w.machines = append(w.machines, newMachine(made, c.owner.ID))
		return nil
	})
	return made, err
}

// Update is called for a successor that an earlier run has made, and has nothing to change.
func (c cloud) Update(_ context.Context, _ *engine.Step, _ config.Node, m provider.Machine) (provider.Machine, error) {
	return m, c.read("provider Update "+m.Node, func() error { return nil })
}

func (c cloud) Delete(_ context.Context, _ *engine.Step, gone provider.Machine, _ provider.Request) error {
	return c.write("provider Delete "+gone.Node, func() error {
		if m := c.world.machine(gone.ID); m != nil {
			c.world.disrupt(m, "deleted")
			c.world.machines = slices.DeleteFunc(c.world.machines, func(other *machine) bool { return other == m })
		}
		return nil
	})
}

var errUnsupported = fmt.Errorf("the fake cluster cannot do that: %w", errors.ErrUnsupported)

func (cloud) Start(context.Context, *engine.Step, provider.Machine) (provider.Machine, error) {
	return provider.Machine{}, errUnsupported
}

func (cloud) Stop(context.Context, *engine.Step, provider.Machine) error { return errUnsupported }

func (cloud) Protect(context.Context, provider.Machine, bool) error { return errUnsupported }

func (cloud) Dial(context.Context, string, string) (net.Conn, error) { return nil, errUnsupported }
