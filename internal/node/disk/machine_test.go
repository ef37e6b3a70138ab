package disk_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
	"github.com/strake-k8s/strake/internal/testenv"
)

const foreignFstab = "# UUID=1 /srv/old ext4 x-strake.disk,x-strake.name=old 0 0\n\nLABEL=root\t/  ext4   defaults 0 1\n"

// setup makes a mount namespace look like a machine with no udev. Its /dev has no block device until the test gives
// it one, and swapon and swapoff only keep a list, which stands in for the kernel's.
const setup = `
mkdir "$1"/{upper,work,bin,stubs}
mount -t overlay -o "lowerdir=/etc,upperdir=$1/upper,workdir=$1/work" overlay /etc
for dir in /run /srv /dev /opt; do mount -t tmpfs tmpfs $dir; done
mknod /dev/null c 1 3
mknod /dev/zero c 1 5
mknod /dev/urandom c 1 9
ln -s /proc/self/fd /dev/fd
mkdir -p /dev/disk/by-id
# As under systemd. The namespace has no peers outside.
mount --make-rshared /
printf %s "$2" >/etc/fstab
: >/run/swaps
mount --bind /run/swaps /proc/swaps
mkdir -p /opt/strake/node
ln -s "$3" /opt/strake/node/strake-node
cat >"$1/bin/swapon" <<'END'
#!/bin/sh
echo "$1" >>/run/swaps
END
cat >"$1/bin/swapoff" <<'END'
#!/bin/sh
left=$(grep -vxF "$1" /run/swaps)
printf %s "${left:+$left
}" >/run/swaps
END
chmod +x "$1"/bin/*
echo ready
read -r || true
`

// machine runs the real handlers in a mount namespace, on loop devices over its own files.
type machine struct {
	t   *testing.T
	dir string
	pid string
	// node is unique, since the kernel mounts no two XFS or btrfs with one UUID.
	node     string
	loops    map[string]string
	attached map[string]string
	// prelude comes before each run of strake-node, in the shell that starts it. Arguments that it sets wrap strake-node.
	prelude string
	owner   host.Owner
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	t.Parallel()
	testenv.Root(t)
	for _, program := range []string{"losetup", "nsenter", "sfdisk", "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs"} {
		testenv.Program(t, program)
	}
	m := &machine{t: t, dir: t.TempDir(), loops: map[string]string{}, attached: map[string]string{}}
	self, err := os.Executable()
	testenv.Must(t, err)
	holder := exec.CommandContext(context.WithoutCancel(t.Context()),
		"unshare", "--mount", "--propagation", "private", "bash", "-euc", setup, "setup", m.dir, foreignFstab, self)
	holder.Stderr = os.Stderr
	in, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		if err := holder.Wait(); err != nil {
			t.Error(err)
		}
		for _, loop := range m.loops {
			m.outside("losetup", "--detach", loop)
		}
	})
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("cannot make the namespace: %v", err)
	}
	m.pid = strconv.Itoa(holder.Process.Pid)
	m.node = "n" + m.pid
	m.owner = host.Owner{Cluster: "demo", Node: m.node}
	return m
}

func (m *machine) outside(program string, args ...string) string {
	m.t.Helper()
	out, err := exec.CommandContext(context.WithoutCancel(m.t.Context()), program, args...).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Run implements remote.Runner.
func (m *machine) Run(ctx context.Context, command remote.Command) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "nsenter", "--mount", "--target", m.pid, "bash", "-euo", "pipefail", "-c", command.Script)
	cmd.Env = []string{"LC_ALL=C", "PATH=" + m.dir + "/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Stdin, &stdout, &stderr
	if command.Stdout != nil {
		cmd.Stdout = command.Stdout
	}
	err := cmd.Run()
	if status := cmd.ProcessState.ExitCode(); status > 0 {
		err = &remote.ExitError{Host: m.node, Step: command.Step, Status: status, Stderr: strings.TrimSpace(stderr.String())}
	}
	return stdout.Bytes(), err
}

// Call implements rpc.Caller.
func (m *machine) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	script := fmt.Sprintf("%s\nPATH=%s:$PATH \"$@\" %s call || exit", m.prelude, remote.Quote(m.dir+"/stubs"), system.Program)
	return program.Exchange(ctx, m, call, rpc.NewExchange(call), script)
}

// stub has strake-node run a script in place of a program. Inside the script, the name means the real program.
func (m *machine) stub(name, script string) {
	m.t.Helper()
	// A shell writes it: a process that another test forks could keep it open for writing, and so from being run.
	m.sh(fmt.Sprintf("printf '#!/bin/bash\\nPATH=${PATH#*:}\\n%%s\\n' %s >%s; chmod +x %[2]s", remote.Quote(script), remote.Quote(m.dir+"/stubs/"+name)))
}

// reset removes the prelude and all stubs.
func (m *machine) reset() {
	m.t.Helper()
	m.prelude = ""
	m.sh("rm -f " + remote.Quote(m.dir) + "/stubs/*")
}

// sh runs the test's own commands.
func (m *machine) sh(script string) string {
	m.t.Helper()
	out, err := m.Run(m.t.Context(), remote.Command{Step: script, Script: script})
	if err != nil {
		m.t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// want checks what the test's own command prints.
func (m *machine) want(script, want string) {
	m.t.Helper()
	if got := m.sh(script); got != want {
		m.t.Fatalf("%s printed\n%s\nwant\n%s", script, got, want)
	}
}

// attach gives the machine a blank disk at /dev/disk/by-id/NAME.
func (m *machine) attach(name, size string, options ...string) {
	m.t.Helper()
	image := filepath.Join(m.dir, name+".img")
	m.outside("truncate", "--size", size, image)
	loop := m.outside("losetup", append(options, "--find", "--show", "--partscan", image)...)
	m.loops[name] = loop
	m.sh(fmt.Sprintf(`IFS=: read -r major minor </sys/block/%[1]s/dev; mknod /dev/%[1]s b "$major" "$minor"; ln -s /dev/%[1]s /dev/disk/by-id/%[2]s`,
		filepath.Base(loop), name))
	m.attached[name] = "/dev/disk/by-id/" + name
}

// resize grows the disk named data.
func (m *machine) resize(size string) {
	m.t.Helper()
	m.outside("truncate", "--size", size, filepath.Join(m.dir, "data.img"))
	m.outside("losetup", "--set-capacity", m.loops["data"])
}

// checksum covers every byte of the disk named data.
func (m *machine) checksum() string {
	m.t.Helper()
	return m.sh("sync " + m.loops["data"] + "; cksum <" + filepath.Join(m.dir, "data.img"))
}

func nodeWith(t *testing.T, name, disks string) config.Node {
	t.Helper()
	node := config.Node{Name: name}
	if err := yaml.UnmarshalStrict([]byte("{"+disks+"}"), &node.Disks); err != nil {
		t.Fatal(err)
	}
	return node
}

// plan takes the inside of the file's disks map.
func (m *machine) plan(disks string) ([]host.Item, error) {
	m.t.Helper()
	spec := disk.Spec{Cluster: "demo", Node: nodeWith(m.t, m.node, disks), Attached: m.attached}
	section := disk.Section(spec.Node, spec.Attached)
	out, err := m.Call(m.t.Context(), rpc.Outgoing{Invocation: section, ReadOnly: true})
	if err != nil {
		m.t.Fatal(err)
	}
	return disk.Items(spec, &host.Facts{Owner: m.owner, Sections: map[string]string{section.Method: string(out)}})
}

// changes returns the items that have something to do.
func (m *machine) changes(disks string) []host.Item {
	m.t.Helper()
	items, err := m.plan(disks)
	if err != nil {
		m.t.Fatal(err)
	}
	return slices.DeleteFunc(items, func(item host.Item) bool { return item.Action == engine.None })
}

// only returns the one change of a plan, which must have this action and be destructive or not.
func (m *machine) only(disks string, action engine.Action, destructive bool) host.Item {
	m.t.Helper()
	items := m.changes(disks)
	if len(items) != 1 || items[0].Action != action || items[0].Destructive != destructive {
		m.t.Fatalf("got %+v, want one %s with destructive %v", items, action, destructive)
	}
	return items[0]
}

// run applies items, and checks that the next plan is empty.
func (m *machine) run(disks string, items ...host.Item) {
	m.t.Helper()
	for _, item := range items {
		if err := item.Change.Apply(m.t.Context(), nil, m); err != nil {
			m.t.Fatalf("%s: %v", item.Address, err)
		}
	}
	if left := m.changes(disks); len(left) > 0 {
		m.t.Fatalf("the second plan has %+v", left)
	}
}

// apply expects one change, and makes it.
func (m *machine) apply(disks string, action engine.Action, destructive bool) host.Item {
	m.t.Helper()
	item := m.only(disks, action, destructive)
	m.run(disks, item)
	return item
}

func (m *machine) refused(disks, cause string) {
	m.t.Helper()
	_, err := m.plan(disks)
	testenv.WantError(m.t, err, cause)
}

// megabytes returns the size of the file system on a mount point.
func (m *machine) megabytes(mount string) int {
	m.t.Helper()
	n, err := strconv.Atoi(m.sh("mountpoint -q " + mount + "; df -m --output=size " + mount + " | tail -n 1"))
	if err != nil {
		m.t.Fatal(err)
	}
	return n
}
