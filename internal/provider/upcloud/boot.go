package upcloud

import (
	"context"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// The order of a server's interfaces. The guest takes its default route from the first.
const (
	publicIPv4Index = iota + 1
	privateIndex
	publicIPv6Index
)

// withholdBoot keeps a new server from running unfiltered: UpCloud starts it by itself, and takes no firewall rules
// until it has. With no public interface nobody outside can reach it. With only an empty CD-ROM drive to boot from,
// the one run of cloud-init is saved for when the server has all of its interfaces.
func withholdBoot(r *client.NewServer, network string) {
	r.BootOrder = client.BootCDROM
	r.Networking.Interfaces.List = []client.Interface{client.NewInterface(privateIndex, client.Private, client.IPv4, network)}
}

// allowBoot undoes withholdBoot for a server that has its rules, and leaves it stopped. The label goes last, so a run
// that was cut off is taken up again.
func (u *upcloud) allowBoot(ctx context.Context, step *engine.Step, s *server) error {
	if err := u.power(ctx, step, s, client.Stopped); err != nil {
		return err
	}
	for _, link := range []client.Interface{
		client.NewInterface(publicIPv4Index, client.Public, client.IPv4, ""),
		client.NewInterface(publicIPv6Index, client.Public, client.IPv6, ""),
	} {
		added := func() bool {
			return slices.ContainsFunc(s.Networking.Interfaces.List, func(have client.Interface) bool { return have.Index == link.Index })
		}
		if err := u.until(ctx, step, s, added, func(ctx context.Context) error { return u.api.AddInterface(ctx, s.UUID, link) }); err != nil {
			return err
		}
	}
	change := client.ServerChange{BootOrder: client.BootDisk, Firewall: firewallSwitch(u.settings)}
	return u.persist(ctx, step, func(ctx context.Context) error {
		return u.amend(ctx, s, change, func(have client.Labels) client.Labels { return withMarks(have, marks{unbootedLabel: ""}) })
	})
}
