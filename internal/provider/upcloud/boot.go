package upcloud

import (
	"context"

	"github.com/strake-k8s/strake/internal/config"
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

// holdScript is for a firmware that finds no CD-ROM and boots the disk after all, which shows in the lone interface.
// cloud-init configures the network only at a first boot, so it has to forget this one. The script then waits for the
// power to be cut, before sshd or the user's scripts start and with nothing left half written.
const holdScript = `[ "$(ls -d /sys/class/net/*/device | wc -l)" = 1 ] || exit 0
cloud-init clean
rm -f /etc/netplan/50-cloud-init.yaml /etc/network/interfaces.d/50-cloud-init /etc/udev/rules.d/70-persistent-net.rules
sync
sleep infinity`

// bootCommands run early in a server's first boot.
func bootCommands(node config.Node) [][]string {
	return append([][]string{once("upcloud-hold", holdScript)}, filterCommands(node)...)
}

// once returns a command that runs a script at each boot until it has come to its end.
func once(name, script string, args ...string) []string {
	return append([]string{"cloud-init-per", "instance", name, "sh", "-c", script, "sh"}, args...)
}

// allowBoot undoes withholdBoot for a server that has its rules, and leaves it stopped. The label goes last, so a run
// that was cut off is taken up again.
func (u *upcloud) allowBoot(ctx context.Context, step *engine.Step, s *server) error {
	// Nothing answers the request to shut down, so this takes all of shutdownSeconds. That is as long as UpCloud may
	// take to apply the rules, and lets a system that did boot reach holdScript.
	if s.State == client.Started {
		step.Notef("waiting up to %d s for the firewall's rules to take effect", shutdownSeconds)
	}
	if err := u.power(ctx, step, s, client.Stopped); err != nil {
		return err
	}
	for _, link := range []client.Interface{
		client.NewInterface(publicIPv4Index, client.Public, client.IPv4, ""),
		client.NewInterface(publicIPv6Index, client.Public, client.IPv6, ""),
	} {
		added := func() bool {
			return s.addressIn(link.Type, link.Addresses.List[0].Family) != ""
		}
		if err := u.until(ctx, step, s, added, func(ctx context.Context) error { return u.api.AddInterface(ctx, s.UUID, link) }); err != nil {
			return err
		}
	}
	change := client.ServerChange{BootOrder: client.BootDisk, Firewall: firewallSwitch(u.settings)}
	return u.retry(ctx, step, func(ctx context.Context) error {
		return u.changeServer(ctx, s, change, func(have client.Labels) client.Labels { return withMarks(have, marks{unbootedLabel: ""}) })
	})
}
