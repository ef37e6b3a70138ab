package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release"
)

// versionFields shows what a new cluster gets.
func (p *planner) versionFields() []engine.Field {
	fields := []engine.Field{{Path: "version", To: p.Settings.Version()}}
	for _, part := range p.Profile.Runtime.Components() {
		fields = append(fields, engine.Field{Path: "runtime." + part.Name, To: part.Version})
	}
	return append(fields,
		engine.Field{Path: "secretsEncryption", To: protection(p.WantsEncryption(), kubeadm.HasOwnEncryption(p.File))},
		engine.Field{Path: "apiServer.audit", To: protection(p.Settings.Audits, kubeadm.HasOwnAudit(p.File))})
}

func protection(on, byOwnFlag bool) string {
	if byOwnFlag {
		return "by the file's own flag"
	}
	return strconv.FormatBool(on)
}

// runtimeFields shows a node's switch of runtime.
func runtimeFields(v model.State, choice model.RuntimeChoice) (fields []engine.Field) {
	for i, c := range choice.Next.Components() {
		from := "the distribution's"
		if choice.Now.Bundled() {
			from = choice.Now.Components()[i].Version
		} else if c.Name == host.Containerd {
			from = strings.TrimSpace(from + " " + stage.InstalledRuntime(v.Facts).Packaged)
		}
		if from != c.Version {
			fields = append(fields, engine.Field{Path: "runtime." + c.Name, From: from, To: c.Version})
		}
	}
	return fields
}

// switchDisruption says what running work notices of a node's switch of runtime.
func (p *planner) switchDisruption(n *model.Node, drain bool) string {
	text := model.RestartsAllPods
	if drain {
		text = "drains the node, and restarts the pods that stay on it"
	}
	if n.ControlPlane() && len(p.API.Etcd.Members) < 3 {
		text += "; the API is down meanwhile"
	}
	return text
}

// warnOfRuntimes names the nodes that stay on another runtime than the bundle's, or on one that is too old.
func (p *planner) warnOfRuntimes() {
	if !p.File.InstallsKubernetes() {
		return
	}
	nodes := map[string][]string{}
	for _, n := range p.active() {
		if text := p.runtimeWarning(n); text != "" {
			nodes[text] = append(nodes[text], n.Name)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(nodes)) {
		who := strings.Join(nodes[text], ", ")
		if count := len(nodes[text]); count > 5 {
			who = fmt.Sprintf("%s and %d more nodes", nodes[text][0], count-1)
		}
		p.warnf("%s: %s", who, text)
	}
}

func (p *planner) runtimeWarning(n *model.Node) string {
	v := n.Current.Observed
	next, pinned := p.RuntimeOf(v).Next, p.Profile.Runtime
	if v.Facts == nil && v.Exists() || next.Bundled() && next == pinned {
		return ""
	}
	if pinned.Downgrades(next) {
		return fmt.Sprintf("containerd %s, runc %s and the CNI plugins %s stay, since the bundle has an older runtime or none. "+
			"Their files are not checked", next.Containerd, next.Runc, next.CNIPlugins)
	}
	packaged := stage.InstalledRuntime(v.Facts).Packaged
	if host.OlderVersion(pinned.Containerd, packaged) {
		return fmt.Sprintf("the host's own containerd %s stays, since the bundle's %s is older and may not read its store. "+
			"Keep its package, runc and the CNI plugins up to date yourself", packaged, pinned.Containerd)
	}
	if !next.Bundled() && pinned.Bundled() {
		return fmt.Sprintf("the distribution's %s stays until the next upgrade of Kubernetes, which brings containerd %s",
			strings.TrimSpace("containerd "+packaged), pinned.Containerd)
	}
	if v.Facts == nil {
		packaged = debianContainerd(n.Image)
	} else if packaged == "" {
		packaged = debianContainerd(v.Facts.System + "-" + v.Facts.Release)
	}
	if r, err := release.For(p.Profile.Version); err == nil && host.OlderVersion(packaged, r.OldestContainerd) {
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
