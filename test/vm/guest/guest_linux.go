package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
)

const (
	tap = "guest0"
	// bootTime allows for emulation on a busy computer. An idle one takes half a minute.
	bootTime = 10 * time.Minute
)

// Guest is a running virtual machine. What it writes to its root disk lasts until Stop.
type Guest struct {
	// Console is the path of the file with its serial console and qemu's own messages.
	Console string

	image  Image
	dir    string
	qemu   *exec.Cmd
	exited chan struct{}
}

// NVMe returns qemu's arguments for an NVMe disk in a file.
func NVMe(path, serial string) []string { return disk(path, serial, "nvme,serial="+serial, "") }

// Virtio returns qemu's arguments for a virtio disk in a file.
func Virtio(path, name string) []string { return disk(path, name, "virtio-blk-pci", "") }

func disk(path, id, device, options string) []string {
	file := strings.ReplaceAll(path, ",", ",,")
	return []string{"-drive", "if=none,format=raw,cache=unsafe,id=" + id + ",file=" + file + options, "-device", device + ",drive=" + id}
}

// HasKVM reports whether this computer can run the guest without emulation.
func HasKVM() bool {
	// Some virtual machines have a /dev/kvm without the processor's support, which cannot boot an ordinary kernel.
	info, _ := os.ReadFile("/proc/cpuinfo")
	if flags := strings.Fields(string(info)); !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return false
	}
	const createVM = 0xAE01 // KVM_CREATE_VM
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer kvm.Close()
	vm, err := unix.IoctlRetInt(int(kvm.Fd()), createVM)
	return err == nil && unix.Close(vm) == nil
}

func (i Image) qemuArguments() []string {
	processor := []string{"-accel", "tcg,thread=multi,tb-size=1024", "-cpu", "Nehalem"}
	if HasKVM() {
		processor = []string{"-accel", "kvm", "-cpu", "host"}
	}
	return slices.Concat(processor, disk(i.path("disk"), "root", "virtio-blk-pci", ",snapshot=on"), []string{
		"-M", "q35", "-smp", "2", "-m", "4096", "-nodefaults", "-display", "none", "-serial", "stdio",
		"-kernel", i.path("vmlinuz"), "-initrd", i.path("initrd.img"),
		"-append", "root=LABEL=root rw console=ttyS0 net.ifnames=0 mitigations=off loglevel=5 systemd.default_device_timeout_sec=600",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname=" + tap, "-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci",
	})
}

// Start starts a guest with its files in dir, on a link to the caller's network namespace, which must have no route out.
// devices are more arguments for qemu. AwaitBoot comes next.
func Start(ctx context.Context, image Image, dir string, devices ...string) (*Guest, error) {
	if routes, err := lab.Output(exec.CommandContext(ctx, "ip", "route", "show", "default")); err != nil || routes != "" {
		return nil, errors.Join(err, fmt.Errorf("there is a route out, so run this with `make test-vm`: %s", routes))
	}
	g := &Guest{Console: filepath.Join(dir, "console.log"), image: image, dir: dir, exited: make(chan struct{})}
	console, err := os.Create(g.Console)
	if err != nil {
		return nil, err
	}
	defer console.Close()
	const link = `ip tuntap add "$1" mode tap; ip address add "$2/24" dev "$1"; ip link set "$1" up`
	if err := run(ctx, "sh", "-ec", link, "link", tap, hostAddress); err != nil {
		return nil, err
	}
	// It outlives the context, so that a test that has failed can still read its journal.
	g.qemu = exec.CommandContext(context.WithoutCancel(ctx), "qemu-system-x86_64", append(image.qemuArguments(), devices...)...)
	g.qemu.Stdout, g.qemu.Stderr, g.qemu.Env = console, console, append(os.Environ(), "TMPDIR="+dir)
	g.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := g.qemu.Start(); err != nil {
		return nil, errors.Join(err, run(ctx, "ip", "link", "delete", tap))
	}
	go func() {
		_ = g.qemu.Wait()
		close(g.exited)
	}()
	return g, nil
}

// Stop cuts the guest's power and removes its link.
func (g *Guest) Stop(ctx context.Context) error {
	_ = g.qemu.Process.Kill()
	<-g.exited
	return run(ctx, "ip", "link", "delete", tap)
}

// Command returns OpenSSH's client, set to run a script as root in the guest. It stops at the first command that fails.
func (g *Guest) Command(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", "-F", "/dev/null", "-i", g.image.Key(), "-o", "BatchMode=yes", "-o", "LogLevel=ERROR",
		"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+filepath.Join(g.dir, "known_hosts"),
		"-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30", "-o", "KexAlgorithms=curve25519-sha256",
		"root@"+Address, "set -eo pipefail\n"+script)
}

// Run runs a script as root in the guest, and returns its stdout.
func (g *Guest) Run(ctx context.Context, script string) (string, error) {
	output, err := lab.Output(g.Command(ctx, script))
	return strings.TrimSpace(output), err
}

const readBootID = "cat /proc/sys/kernel/random/boot_id"

// AwaitBoot returns once systemd has started all that it starts at boot.
func (g *Guest) AwaitBoot(ctx context.Context) error { return g.awaitBootAfter(ctx, "") }

func (g *Guest) awaitBootAfter(ctx context.Context, earlier string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-g.exited:
			cancel(errors.New("qemu has ended"))
		case <-ctx.Done():
		}
	}()
	err := wait.Until(ctx, bootTime, 2*time.Second, func(ctx context.Context) error {
		// A unit that failed is for the test to judge.
		id, err := g.Run(ctx, "systemctl is-system-running --wait >/dev/null || true\n"+readBootID)
		if err == nil && id == earlier {
			return errors.New("the guest has not restarted yet")
		}
		return err
	})
	return errors.Join(err, context.Cause(ctx))
}

// Reboot restarts the guest as its administrator would, and waits for it.
func (g *Guest) Reboot(ctx context.Context) error {
	// The delay lets the connection end first.
	earlier, err := g.Run(ctx, readBootID+"\nsystemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
	if err != nil {
		return err
	}
	return g.awaitBootAfter(ctx, earlier)
}
