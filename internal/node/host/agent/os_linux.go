package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// readKernel fills in the memory, the addresses and the routes, and on a host with no owner the ports in use.
func readKernel(f *Facts) error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return err
	}
	if memory.MemTotalBytes != nil {
		f.Memory = int64(*memory.MemTotalBytes)
	}
	if f.Owner == (Owner{}) {
		four, err := proc.NetTCP() //nolint:staticcheck // Asking over netlink would load inet_diag, and a plan leaves no trace.
		if err != nil {
			return err
		}
		six, err := proc.NetTCP6() //nolint:staticcheck // As above.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		const listen = 0x0A
		for _, socket := range append(four, six...) {
			if socket.St == listen {
				f.Listening = append(f.Listening, int(socket.LocalPort))
			}
		}
	}
	// Pods that come and go interrupt the kernel's listing.
	for range 20 {
		if err = readNetwork(f); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("list addresses and routes: %w", err)
	}
	return nil
}

func readNetwork(f *Facts) error {
	links, linksErr := netlink.LinkList()
	addresses, addressesErr := netlink.AddrList(nil, netlink.FAMILY_ALL)
	routes, routesErr := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err := errors.Join(linksErr, addressesErr, routesErr); err != nil {
		return err
	}
	devices := map[int]string{}
	for _, link := range links {
		devices[link.Attrs().Index] = link.Attrs().Name
	}
	f.Addresses, f.Routes = nil, nil
	for _, address := range addresses {
		ip, ok := netip.AddrFromSlice(address.IP)
		if ip = ip.Unmap(); ok && (ip.Is4() || address.Flags&unix.IFA_F_TEMPORARY == 0) {
			f.Addresses = append(f.Addresses, Address{ip, devices[address.LinkIndex]})
		}
	}
	slices.SortStableFunc(f.Addresses, func(a, b Address) int { return a.IP.Compare(b.IP) })
	f.Addresses = slices.CompactFunc(f.Addresses, func(a, b Address) bool { return a.IP == b.IP })
	for _, route := range routes {
		to, err := netip.ParsePrefix(route.Dst.String())
		gateway := route.Gw != nil || route.Via != nil || len(route.MultiPath) > 0
		// A node has a route to every other, so sending them all would make a plan grow with the square of the cluster.
		if err == nil && (f.Owner == Owner{} || !gateway || !to.Addr().Is4()) {
			f.Routes = append(f.Routes, Route{to, devices[route.LinkIndex], gateway})
		}
	}
	return nil
}

// asUser runs work with an account's rights alone, so that a link in its home leads nowhere new.
func asUser(user account, work func() error) error {
	done := make(chan error, 1)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine. Raw system calls change that thread alone.
		runtime.LockOSThread()
		err := unix.Setgroups(user.groups)
		for _, change := range [][2]uintptr{{unix.SYS_SETRESGID, uintptr(user.gid)}, {unix.SYS_SETRESUID, uintptr(user.uid)}} {
			if _, _, errno := unix.RawSyscall(change[0], change[1], change[1], change[1]); errno != 0 {
				err = errno
			}
		}
		if err != nil {
			done <- fmt.Errorf("become user %d: %w", user.uid, err)
			return
		}
		done <- work()
	}()
	return <-done
}

// endWithUs has the kernel end a program if this process is killed.
func endWithUs(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func setHostname(name string) error { return unix.Sethostname([]byte(name)) }
