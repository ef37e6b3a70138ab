package local

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	isolatedVariable = "STRAKE_TEST_ISOLATED"
	patience         = 2 * time.Minute
)

// TestMain also serves, by the name that it is called under, as runc, as a machine's systemd, and as a Strake to kill.
func TestMain(m *testing.M) {
	roles := map[string]func() error{"runc": standInRunc, "systemd": standInSystemd, "strake": strakeToKill}
	role, cast := roles[filepath.Base(os.Args[0])]
	if !cast {
		if os.Geteuid() != 0 || os.Getenv(isolatedVariable) != "" {
			os.Exit(m.Run())
		}
		role = isolate
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// isolate runs the tests again in namespaces that no other package's tests share: they change routes and sysctls.
func isolate() error {
	tests := exec.CommandContext(context.Background(), os.Args[0], os.Args[1:]...)
	tests.Env, tests.Stdout, tests.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	return tests.Run()
}

// standInRunc starts one process in the machine's network namespace and cgroups. Files in bin steer it: it waits
// while there is one named gate, and fails if there is one named broken.
func standInRunc() error {
	syscall.CloseOnExec(3)
	global, run := flag.NewFlagSet("runc", flag.ExitOnError), flag.NewFlagSet("run", flag.ExitOnError)
	state, bundle, pidFile := global.String("root", "", ""), run.String("bundle", "", ""), run.String("pid-file", "", "")
	run.Bool("detach", false, "")
	if err := errors.Join(global.Parse(os.Args[1:]), run.Parse(global.Args()[1:])); err != nil {
		return err
	}
	var spec specs.Spec
	data, err := os.ReadFile(filepath.Join(*bundle, "config.json"))
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(*state, 0o700), os.Mkdir(filepath.Join(*state, run.Arg(0)), 0o700)); err != nil {
		return fmt.Errorf("a container with this id exists: %w", err)
	}
	bin := filepath.Join(*bundle, "../../../../bin")
	folders := cgroupFolders(spec.Linux.CgroupsPath)
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	if exists(filepath.Join(bin, "broken")) {
		return errors.New("the runtime is broken")
	}
	err = wait.Until(context.Background(), patience, 5*time.Millisecond, func(context.Context) error {
		if exists(filepath.Join(bin, "gate")) {
			return errors.New("the gate is shut")
		}
		return nil
	})
	if err != nil {
		return err
	}
	first := exec.CommandContext(context.Background(), filepath.Join(bin, "systemd"), run.Arg(0))
	first.Dir, first.Stderr = *bundle, os.Stderr
	first.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Unshareflags: syscall.CLONE_NEWNS}
	ready, err := first.StdoutPipe()
	if err != nil {
		return err
	}
	namespaces := spec.Linux.Namespaces
	if err := mounts.Namespace(namespaces[len(namespaces)-1].Path).Do(first.Start); err != nil {
		return err
	}
	pid := []byte(strconv.Itoa(first.Process.Pid))
	for _, folder := range folders {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, "cgroup.procs"), pid, 0))
	}
	if _, unready := ready.Read(make([]byte, 1)); err != nil || unready != nil {
		return errors.Join(err, unready, first.Process.Kill())
	}
	return errors.Join(os.WriteFile(*pidFile+".tmp", pid, 0o600), os.Rename(*pidFile+".tmp", *pidFile))
}

// cgroupFolders places a cgroupsPath as runc does, in the hierarchies that the tests look at.
func cgroupFolders(path string) []string {
	if cgroup.Unified() {
		_ = os.MkdirAll(filepath.Join(cgroup.Root, filepath.Dir(path)), 0o755)
		_ = os.WriteFile(filepath.Join(cgroup.Root, filepath.Dir(path), "cgroup.subtree_control"), []byte("+cpu +memory"), 0)
		return []string{filepath.Join(cgroup.Root, path)}
	}
	var folders []string
	own, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.FieldsSeq(string(own)) {
		fields := strings.SplitN(line, ":", 3)
		if name, _, _ := strings.Cut(fields[1], ","); name == "cpu" || name == "memory" || name == "freezer" {
			folders = append(folders, filepath.Join(cgroup.Root, fields[1], fields[2], path))
		}
	}
	return folders
}

// standInSystemd tells callers on port 22 its machine's id. When told to halt, it notes whether it still had a link.
func standInSystemd() error {
	// Disks are plugged into a machine's /dev, which must not be this computer's.
	if err := unix.Mount("tmpfs", "/dev", "tmpfs", 0, ""); err != nil {
		return err
	}
	if err := mountFolders(); err != nil {
		return err
	}
	halt := make(chan os.Signal, 1)
	signal.Notify(halt, syscall.Signal(37))
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", ":22")
	if err != nil {
		return err
	}
	go answer(listener, func(net.Conn) string { return os.Args[1] })
	fmt.Print("!")
	select {
	case <-halt:
	case <-time.After(5 * patience):
		return errors.New("the test has gone")
	}
	note := "link down"
	if link, err := netlink.LinkByName("eth0"); err == nil && link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0 {
		note = "link up"
	}
	return os.WriteFile("rootfs/halted", []byte(note), 0o600)
}

// mountFolders makes the mounts that follow /var in the specification. Tests give them paths in their own folder.
func mountFolders() error {
	var spec specs.Spec
	data, err := os.ReadFile("config.json")
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return err
	}
	for _, m := range spec.Mounts[slices.IndexFunc(spec.Mounts, func(m specs.Mount) bool { return m.Destination == "/var" })+1:] {
		err = errors.Join(err, os.MkdirAll(m.Destination, 0o755), unix.Mount(m.Source, m.Destination, "", unix.MS_BIND, ""))
	}
	return err
}

func answer(listener net.Listener, text func(net.Conn) string) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, text(conn))
		conn.Close()
	}
}
