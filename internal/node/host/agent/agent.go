// Package agent is what strake-node does for package host: it reads facts, and applies and removes parts.
//
// Records on hosts hold the names and requests of the methods that verify and undo a part, so those are a stored format.
package agent

import (
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// Dir holds all that Strake remembers on a host.
	Dir = "/var/lib/strake"
	// runDir holds locks and logs.
	runDir = "/run/strake"
)

// agent serves the methods that need systemd or the distribution.
type agent struct {
	systemd system.Systemd
	distro  Distro
}

// Handlers serves this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	a := agent{systemd: systemd, distro: debian{}}
	return []rpc.Handler{
		Observe.Handle(a.observe),
		AwaitBoot.Handle(a.awaitBoot),
		rpc.Do(InstallSelf, installSelf),
		rpc.Do(Claim, claim),
		rpc.Do(Clean, clean),
		ReadBoot.Handle(a.readBoot),
		rpc.Do(Reboot, a.reboot),

		BeginPart.Handle(a.beginPart),
		ApplyPart.Handle(a.applyPart),
		StartPart.Handle(a.startPart),
		RemovePart.Handle(a.removePart),
		rpc.Do(AwaitPart, awaitPart),
		InstallPackages.Handle(a.installPackages),

		rpc.Do(SetHosts, setHosts),
		rpc.Do(CheckHosts, checkHosts),
		rpc.Do(LoadHostname, loadHostname),
		rpc.Do(CheckHostname, checkHostname),
		rpc.Do(NoteTimeZone, noteTimeZone),
		rpc.Do(HoldResolver, a.holdResolver),
		rpc.Do(SetUsers, setUsers),
		rpc.Do(CheckUsers, checkUsers),
		rpc.Do(SetKernel, setKernel),
		rpc.Do(CheckKernel, checkKernel),
		rpc.Do(DisableSwap, a.disableSwap),
		rpc.Do(CheckSwap, checkSwap),
		rpc.Do(RestoreSwap, a.restoreSwap),

		rpc.Do(HoldContainerd, holdContainerd),
		rpc.Do(LinkPlugins, linkPlugins),
		rpc.Do(UnlinkPlugins, a.unlinkPlugins),
		rpc.Do(AwaitRuntime, awaitRuntime),
		rpc.Do(CheckRuntime, a.checkRuntime),
		rpc.Do(CheckStartable, checkStartable),
		rpc.Do(BeginSwitch, a.beginSwitch),
		rpc.Do(EndSwitch, a.endSwitch),
	}
}
