package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// disksLock guards fstab, which data disks change too.
const disksLock = runDir + "/disks.lock"

// All spare the swap of the file's own disks.
var (
	// DisableSwap turns swap off, now and at boot.
	DisableSwap = rpc.Method[rpc.None, rpc.None]{Name: "host.disableSwap", Lock: disksLock}
	// CheckSwap fails if swap is on, or would be after a boot.
	CheckSwap = rpc.Method[rpc.None, rpc.None]{Name: "host.checkSwap", ReadOnly: true}
	// RestoreSwap lets swap come on at the next boot.
	RestoreSwap = rpc.Method[rpc.None, rpc.None]{Name: "host.restoreSwap", Lock: disksLock}
)

const (
	fstab = "/etc/fstab"
	// A line of fstab gets these options and is not commented out: with no swap line at all, systemd looks for swap
	// partitions by itself.
	offOptions = ",noauto,x-strake.off"
	offDropIn  = "strake-off.conf"
	// ownDisk is the option that marks the file's own disks.
	ownDisk = "x-strake.disk"
)

// swapLine returns the source and the options of a line of fstab, if that is for swap.
func swapLine(line string) (source string, options []string, ok bool) {
	fields := append(strings.Fields(line), "")
	if len(fields) < 4 || strings.HasPrefix(fields[0], "#") || fields[2] != "swap" {
		return "", nil, false
	}
	return fields[0], strings.Split(fields[3], ","), true
}

func startsAtBoot(line string) (source string, starts bool) {
	source, options, ok := swapLine(line)
	return source, ok && !slices.Contains(options, "noauto") && !slices.Contains(options, ownDisk)
}

// switchedOff adds offOptions to a line, and keeps its spacing.
func switchedOff(line string) string {
	if _, starts := startsAtBoot(line); !starts {
		return line
	}
	if len(strings.Fields(line)) == 3 {
		line += " defaults"
	}
	end := 0
	for _, field := range strings.Fields(line)[:4] {
		end += strings.Index(line[end:], field) + len(field)
	}
	return line[:end] + offOptions + line[end:]
}

func liveSwap(ctx context.Context) (live []string) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var spared []string
	for line := range strings.Lines(text(fstab) + "\n" + text(runDir+"/disks")) {
		source, options, _ := swapLine(line)
		if !slices.Contains(options, ownDisk) {
			continue
		}
		if strings.HasPrefix(source, "UUID=") {
			device, _ := system.Run(ctx, "findfs", source) // A disk that is absent has no swap on.
			source = strings.TrimSpace(string(device))
		}
		spared = append(spared, unescape.Replace(source))
	}
	for line := range strings.Lines(text("/proc/swaps")) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "Filename" {
			source := unescape.Replace(fields[0])
			if !slices.ContainsFunc(spared, func(device string) bool { return sameFile(source, device) }) {
				live = append(live, source)
			}
		}
	}
	return live
}

func offDropInOf(unit string) string { return "/etc/systemd/system/" + unit + ".d/" + offDropIn }

// bootSwapUnits are those that would turn swap on at boot, zram's among them.
func bootSwapUnits() (units []string) {
	var links []string
	for _, dir := range []string{"/etc/systemd/system", "/usr/lib/systemd/system", "/run/systemd/generator*"} {
		links = append(links, glob(dir+"/*.wants/*.swap", dir+"/*.requires/*.swap")...)
	}
	for _, service := range []string{"zramswap", "zram-config", "dphys-swapfile"} {
		links = append(links, glob("/etc/systemd/system/*.wants/"+service+".service")...)
	}
	for _, link := range links {
		content, _, err := readRegular(link)
		if unit := filepath.Base(link); err == nil && !resolves(offDropInOf(unit)) && !strings.Contains(content, "SourcePath="+fstab) {
			units = append(units, unit)
		}
	}
	return units
}

func checkSwap(ctx context.Context, _ rpc.None) error {
	if live := liveSwap(ctx); len(live) > 0 {
		return errors.New("swap is on at " + strings.Join(live, " "))
	}
	for line := range strings.Lines(text(fstab)) {
		if source, starts := startsAtBoot(line); starts {
			return fmt.Errorf("%s turns on swap at %s", fstab, source)
		}
	}
	if units := bootSwapUnits(); len(units) > 0 {
		return errors.New(strings.Join(units, " ") + " turns on swap at boot")
	}
	return nil
}

func editFstab(edit func(line string) string) (changed bool, err error) {
	before, err := system.ReadOptional(fstab)
	var after strings.Builder
	for line := range strings.Lines(before) {
		line = strings.TrimSuffix(line, "\n")
		edited := edit(line)
		changed = changed || edited != line
		after.WriteString(edited + "\n")
	}
	if err != nil || !changed {
		return false, err
	}
	return true, system.WriteFile(fstab, []byte(after.String()), 0o644)
}

func (a agent) disableSwap(ctx context.Context, _ rpc.None) error {
	changed, err := editFstab(switchedOff)
	if err != nil {
		return err
	}
	units := bootSwapUnits()
	for _, unit := range units {
		// Unlike a mask, a condition that never holds also works for a unit whose file is in /etc.
		if err := system.WriteFile(offDropInOf(unit), []byte("[Unit]\nConditionPathExists=!/\n"), 0o644); err != nil {
			return err
		}
	}
	if changed || len(units) > 0 {
		if err := a.systemd.DaemonReload(ctx); err != nil {
			return err
		}
	}
	return each(ctx, liveSwap(ctx), func(ctx context.Context, source string) error {
		_, err := system.Run(ctx, "swapoff", "--", source)
		return err
	})
}

func (a agent) restoreSwap(ctx context.Context, _ rpc.None) error {
	if _, err := editFstab(func(line string) string { return strings.Replace(line, offOptions, "", 1) }); err != nil {
		return err
	}
	for _, dropIn := range glob(offDropInOf("*")) {
		if err := os.Remove(dropIn); err != nil {
			return err
		}
		removeEmpty(filepath.Dir(dropIn))
	}
	return a.systemd.DaemonReload(ctx)
}
