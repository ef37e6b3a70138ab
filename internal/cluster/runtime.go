package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release"
)

// runtimeChoice says which container runtime a node is to have. The hosts layer keeps up now. If next differs, the node
// switches to it in its own turn, after a drain or a reset.
type runtimeChoice struct{ now, next host.Runtime }

func (c runtimeChoice) switches() bool { return c.now != c.next }

func (w *world) runtimeOf(v view) runtimeChoice {
	installed := stage.InstalledRuntime(v.facts)
	have, pinned := installed.Runtime, w.profile.Runtime
	switch {
	case pinned.Downgrades(have) || host.OlderVersion(pinned.Containerd, installed.Packaged):
		// An older containerd may not read a newer one's store.
		return runtimeChoice{have, have}
	case !v.status.Began:
		return runtimeChoice{pinned, pinned}
	case !have.Bundled() && v.status.Joined() && cmp.Or(v.status.KubeletVersion, v.status.Kubelet.Version()) == w.profile.Version:
		// Leaving the distribution's runtime waits for an upgrade, which drains the node anyway.
		return runtimeChoice{have, have}
	}
	return runtimeChoice{have, pinned}
}

// versionFields shows what a new cluster gets.
func (p *planner) versionFields() []engine.Field {
	fields := []engine.Field{{Path: "version", To: p.settings.Version()}}
	for _, c := range p.profile.Runtime.Components() {
		fields = append(fields, engine.Field{Path: "runtime." + c.Name, To: c.Version})
	}
	return fields
}

// runtimeFields shows a node's switch of runtime.
func runtimeFields(v view, choice runtimeChoice) (fields []engine.Field) {
	for i, c := range choice.next.Components() {
		from := "the distribution's"
		if choice.now.Bundled() {
			from = choice.now.Components()[i].Version
		} else if c.Name == host.Containerd {
			from = strings.TrimSpace(from + " " + stage.InstalledRuntime(v.facts).Packaged)
		}
		if from != c.Version {
			fields = append(fields, engine.Field{Path: "runtime." + c.Name, From: from, To: c.Version})
		}
	}
	return fields
}

// showTakeover adds to a new node's runtime item that the host's packaged containerd gives way to the bundle's.
func showTakeover(item *host.Item, v view, to host.Runtime) {
	installed := stage.InstalledRuntime(v.facts)
	if item.Address.Kind() != "runtime" || !to.Bundled() || installed.Packaged == "" {
		return
	}
	for i, field := range item.Fields {
		if field.Path == host.Containerd {
			item.Fields[i].From = "the distribution's " + installed.Packaged
		}
	}
	if installed.Running {
		item.Disruption = "replaces the running containerd, also for any other program that uses it"
	}
}

// checkSwitch refuses a file that only the node's next runtime conflicts with, which apply would find after the drain.
func checkSwitch(spec host.Spec, v view, choice runtimeChoice) error {
	if !choice.switches() {
		return nil
	}
	spec.Runtime = choice.next
	if _, err := host.Items(spec, v.facts); err != nil {
		return fmt.Errorf("cannot switch to containerd %s: %w", choice.next.Containerd, err)
	}
	return nil
}

const restartsAllPods = "restarts every pod on the node"

// switchDisruption says what running work notices of a node's switch of runtime.
func (p *planner) switchDisruption(m *member, drain bool) string {
	text := restartsAllPods
	if drain {
		text = "drains the node, and restarts the pods that stay on it"
	}
	if m.ControlPlane() && len(p.api.etcd.members) < 3 {
		text += "; the API is down meanwhile"
	}
	return text
}

// resumesSwitch reports whether an item finishes a switch that an earlier apply began. That is done in the hosts layer,
// which needs no API: the API server may be among the pods that were stopped.
func resumesSwitch(s *site, item engine.Address) bool {
	if item.Kind() != "runtime" {
		return false
	}
	v := s.get()
	return v.status.Joined() && stage.InstalledRuntime(v.facts).Switching
}

// checkRuntime finds what would keep a runtime from starting on a node, while the node still runs its pods.
func (w *world) checkRuntime(ctx context.Context, s *site, to host.Runtime) error {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return err
	}
	spec := w.hostSpec(s, w.roster().known())
	spec.Runtime = to
	return conn.CheckRuntime(ctx, spec, s.get().facts)
}

// switchRuntime takes a node that has been drained or reset to a runtime, and ends when its control plane serves again.
func (w *world) switchRuntime(ctx context.Context, step *engine.Step, s *site, to host.Runtime) error {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return err
	}
	// A killed apply may have left the switch to finish by itself.
	if err := errors.Join(conn.AwaitRuntime(ctx), w.read(ctx, s)); err != nil {
		return err
	}
	spec := w.hostSpec(s, w.roster().known())
	spec.Runtime = to
	items, err := host.Items(spec, s.get().facts)
	if err != nil {
		return err
	}
	step.Notef("switching to containerd %s", to.Containerd)
	// The list of packages loses the distribution's runtime.
	for _, kind := range []string{"runtime", "packages"} {
		i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address.Kind() == kind })
		if err := conn.Apply(ctx, step, items[i]); err != nil {
			return err
		}
	}
	if err := w.read(ctx, s); err != nil || !s.node.ControlPlane() || !s.get().status.Joined() || w.api == nil {
		return err
	}
	return w.awaitControlPlane(ctx, step, s)
}

// resetForJoin resets a node, which is also the moment to switch its runtime if that is due.
func (w *world) resetForJoin(ctx context.Context, step *engine.Step, s *site) error {
	runtime := w.runtimeOf(s.get())
	if err := w.reset(ctx, step, s); err != nil || !runtime.switches() {
		return err
	}
	return w.switchRuntime(ctx, step, s, runtime.next)
}

// resumeSwitch finishes a switch of runtime. The node may have come back by itself meanwhile, so etcd is asked again.
func (w *world) resumeSwitch(ctx context.Context, step *engine.Step, s *site) error {
	if s.node.ControlPlane() && w.api != nil {
		if err := w.spare(ctx, step, s); err != nil {
			return err
		}
	}
	return w.switchRuntime(ctx, step, s, w.runtimeOf(s.get()).now)
}

// warnOfRuntimes names the nodes that stay on another runtime than the bundle's, or on one that is too old.
func (p *planner) warnOfRuntimes() {
	if !p.File.InstallsKubernetes() {
		return
	}
	nodes := map[string][]string{}
	for _, m := range p.active() {
		if text := p.runtimeWarning(m); text != "" {
			nodes[text] = append(nodes[text], m.Name)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(nodes)) {
		who := strings.Join(nodes[text], ", ")
		if n := len(nodes[text]); n > 5 {
			who = fmt.Sprintf("%s and %d more nodes", nodes[text][0], n-1)
		}
		p.warnf("%s: %s", who, text)
	}
}

func (p *planner) runtimeWarning(m *member) string {
	v := m.site.get()
	next, pinned := p.runtimeOf(v).next, p.profile.Runtime
	if v.facts == nil && v.exists() || next.Bundled() && next == pinned {
		return ""
	}
	if pinned.Downgrades(next) {
		return fmt.Sprintf("containerd %s, runc %s and the CNI plugins %s stay, since the bundle has an older runtime or none. "+
			"Their files are not checked", next.Containerd, next.Runc, next.CNIPlugins)
	}
	packaged := stage.InstalledRuntime(v.facts).Packaged
	if host.OlderVersion(pinned.Containerd, packaged) {
		return fmt.Sprintf("the host's own containerd %s stays, since the bundle's %s is older and may not read its store. "+
			"Keep its package, runc and the CNI plugins up to date yourself", packaged, pinned.Containerd)
	}
	if !next.Bundled() && pinned.Bundled() {
		return fmt.Sprintf("the distribution's %s stays until the next upgrade of Kubernetes, which brings containerd %s",
			strings.TrimSpace("containerd "+packaged), pinned.Containerd)
	}
	if v.facts == nil {
		packaged = debianContainerd(m.Image)
	} else if packaged == "" {
		packaged = debianContainerd(v.facts.System + "-" + v.facts.Release)
	}
	if r, err := release.For(p.profile.Version); err == nil && host.OlderVersion(packaged, r.OldestContainerd) {
		return fmt.Sprintf("the distribution's containerd %s is too old for Kubernetes %s, which needs %s or later. "+
			"An upstream bundle, or an archive of one that this Strake has made, brings its own", packaged, r.Minor, r.OldestContainerd)
	}
	return ""
}

// debianContainerd returns the containerd that a system or image will install, if it is a Debian, which keeps one version
// for its whole life. Ubuntu's is updated, and known only once it is installed.
func debianContainerd(image string) string {
	switch {
	case strings.HasPrefix(image, "debian-12"):
		return "1.6.20"
	case strings.HasPrefix(image, "debian-13"):
		return "1.7.24"
	}
	return ""
}
