package agent

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

var (
	// SetHosts puts a block in /etc/hosts, or removes it if the block is empty.
	SetHosts = rpc.Method[string, rpc.None]{Name: "host.setHosts"}
	// CheckHosts fails if /etc/hosts lacks a block.
	CheckHosts = rpc.Method[string, rpc.None]{Name: "host.checkHosts", ReadOnly: true}
	// LoadHostname gives the kernel the name in /etc/hostname, if there is one.
	LoadHostname = rpc.Method[rpc.None, rpc.None]{Name: "host.loadHostname"}
	// CheckHostname fails if the kernel has another name.
	CheckHostname = rpc.Method[string, rpc.None]{Name: "host.checkHostname", ReadOnly: true}
	// NoteTimeZone has /etc/timezone, which only older systems have, agree with /etc/localtime.
	NoteTimeZone = rpc.Method[rpc.None, rpc.None]{Name: "host.noteTimeZone"}
	// HoldResolver keeps DHCP clients from writing /etc/resolv.conf, or with false lets them again.
	HoldResolver = rpc.Method[bool, rpc.None]{Name: "host.holdResolver"}
)

const hostsPath, hostnamePath = "/etc/hosts", "/proc/sys/kernel/hostname"

func setHosts(_ context.Context, block string) error {
	if block != "" && text(hostsPath) == "" {
		if err := os.WriteFile(hostsPath, []byte("127.0.0.1 localhost\n::1 localhost\n"), 0o644); err != nil {
			return err
		}
	}
	return setBlock(hostsPath, 0o644, block)
}

func checkHosts(_ context.Context, block string) error { return checkBlock(hostsPath, block) }

func loadHostname(context.Context, rpc.None) error {
	for line := range strings.Lines(text("/etc/hostname")) {
		if name := strings.TrimSpace(line); name != "" && !strings.HasPrefix(name, "#") {
			return os.NewSyscallError("set the host name", setHostname(name))
		}
	}
	return nil
}

func checkHostname(_ context.Context, name string) error {
	if line(hostnamePath) != name {
		return errors.New("the running host name differs")
	}
	return nil
}

func noteTimeZone(context.Context, rpc.None) error {
	target, _ := os.Readlink("/etc/localtime")
	if _, zone, ok := strings.Cut(target, "/zoneinfo/"); ok && resolves("/etc/timezone") {
		return os.WriteFile("/etc/timezone", []byte(zone+"\n"), 0o644)
	}
	return nil
}

// holdResolver covers dhcpcd, and has NetworkManager read the file that the part has written or removed.
func (a agent) holdResolver(ctx context.Context, hold bool) error {
	const dhcpcd, manager = "/etc/dhcpcd.conf", "NetworkManager.service"
	var block string
	if hold && resolves(dhcpcd) {
		block = Block("nohook resolv.conf")
	}
	if err := setBlock(dhcpcd, 0o644, block); err != nil || !resolves("/etc/NetworkManager/conf.d") {
		return err
	}
	if unit, err := a.systemd.Unit(ctx, manager); err != nil || !unit.Active() {
		return err
	}
	return a.systemd.Do(ctx, system.Reload, manager)
}
