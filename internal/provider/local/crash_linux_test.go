package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
)

// strakeToKill does one operation on the machine of withDisk, and waits to be killed.
func strakeToKill() error {
	ctx := context.Background()
	file, err := parse("demo", withDisk)
	if err != nil {
		return err
	}
	opened, err := open(provider.Env{Cluster: file, Owner: &provider.Owner{ID: clusterID}, CacheDir: os.Args[2]})
	if err != nil {
		return err
	}
	seen, err := opened.Observe(ctx, provider.Request{})
	if err != nil {
		return err
	}
	switch os.Args[1] {
	case "create":
		_, err = opened.Create(ctx, &engine.Step{Token: "token of a"}, file.Nodes[0], boot())
	case "stop":
		err = opened.Stop(ctx, nil, seen.Machines[0])
	case "delete":
		err = opened.Delete(ctx, nil, seen.Machines[0], provider.Request{})
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(os.Args[2], "done"), nil, 0o600); err != nil {
		return err
	}
	_, err = os.Stdin.Read(make([]byte, 1))
	return err
}

// kill ends a Strake, and its whole process group, as soon as it has come to a point, or has finished.
func (r *run) kill(operation string, point func() bool) {
	r.Helper()
	strake := exec.CommandContext(context.Background(), r.path("bin/strake"), operation, r.path("cache"))
	strake.Stderr, strake.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	_, err := strake.StdinPipe()
	r.must(err)
	r.must(strake.Start())
	r.await("the point", func() bool { return point() || exists(r.path("cache/done")) })
	r.must(syscall.Kill(-strake.Process.Pid, syscall.SIGKILL))
	r.refused(strake.Wait(), "killed")
	r.must(os.RemoveAll(r.path("cache/done")))
	r.observe()
}

// has returns the point at which the machines' folder holds something that matches a pattern.
func (r *run) has(pattern string) func() bool {
	return func() bool {
		matches, _ := filepath.Glob(filepath.Join(r.machineFolder(""), pattern))
		return len(matches) > 0
	}
}

func TestAKilledCreateIsFinished(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk)
	c.must(r.plan().Up(t.Context(), nil))
	for i, point := range []func() bool{
		r.has("*.json"), r.has("*/upper/etc/hostname"), r.has("../volumes/*/volume.json"), r.has("*/netns"),
		func() bool { return len(loop.In(r.local.folder)) > 0 }, r.has("*/pid"),
	} {
		r.kill("create", point)
		equal(t, "machines", len(r.Machines), 1)
		m := r.Machines[0]
		equal(t, "token", m.Token, "token of a")
		// The next run may know the token, or only see the machine.
		if i%2 == 0 {
			_, err := r.create("a", m.Token)
			c.must(err)
			r.observe()
		}
		r.apply()
		equal(t, "machines", len(r.Machines), 1)
		equal(t, "id", r.find("a").ID, m.ID)
		equal(t, "host key", c.read(r.file("a", "rootfs"+provider.HostKeyPath)), "key of token of a")
		equal(t, "loop devices", len(loop.In(r.local.folder)), 1)
		equal(t, "volumes", len(r.Volumes), 1)
		c.must(r.Delete(t.Context(), nil, m, provider.Request{}))
		c.must(os.RemoveAll(r.Volumes[0].ID))
	}
}

func TestRuncOutlivesStrake(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk)
	c.must(r.plan().Up(t.Context(), nil))
	c.must(os.WriteFile(c.path("bin/gate"), nil, 0o600))
	r.kill("create", r.has("*/runc/*"))
	m := r.find("a")
	equal(t, "status", m.Status, provider.Stopped)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	c.refused(r.Delete(impatient, nil, m, provider.Request{}), "a runc that one left")
	c.must(os.Remove(c.path("bin/gate")))
	r.apply()
	equal(t, "it was started again", exists(r.file("a", "upper/halted")), false)
}

func TestAKilledStopOrDeleteIsFinished(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply()
	unmounted := func() bool { return !r.has("*/rootfs")() }

	// The machine does not answer its halt, so the stop cannot get past it.
	pid := r.pid("a")
	c.must(syscall.Kill(pid, syscall.SIGSTOP))
	r.kill("stop", r.has("*/halting"))
	c.must(syscall.Kill(pid, syscall.SIGCONT))
	equal(t, "status where it should run", r.find("a").Status, provider.Stopped)
	stopped := c.open("demo", withDisk+"\nstopped: true")
	equal(t, "status where it should not", stopped.find("a").Status, provider.Running)
	c.must(stopped.Stop(t.Context(), nil, stopped.find("a")))
	stopped.observe()
	equal(t, "status", stopped.find("a").Status, provider.Stopped)
	r.apply()

	r.kill("stop", unmounted)
	r.apply()
	equal(t, "loop devices", len(loop.In(r.local.folder)), 1)

	// Enough files that removing them takes a moment.
	for i := range 2000 {
		c.must(os.Mkdir(r.file("a", "var/"+strings.Repeat("x", i%200+1)+string(rune('a'+i/200))), 0o700))
	}
	record := r.machineFile(r.find("a").ID)
	r.kill("delete", func() bool { text, _ := os.ReadFile(record); return strings.Contains(string(text), "erasing") })
	for _, m := range r.Machines {
		diff, err := r.Compare(r.node("a"), m)
		c.must(err)
		equal(t, "action for half a machine", diff.Action, engine.Replace)
		_, err = r.Update(t.Context(), nil, r.node("a"), m)
		c.refused(err, "half deleted")
	}
}
