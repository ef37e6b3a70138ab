package host

import (
	"cmp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

const (
	hostsfileKey = "hostsfile%2F"
	cloudInitDir = "/etc/cloud/cloud.cfg.d"
	managed      = "# Written by Strake, which undoes changes made here.\n"
)

func hostname(node config.Node) string { return cmp.Or(node.Hostname, node.Name) }

// hostNames are all of a node's names, the fully qualified one first.
func hostNames(node config.Node) []string {
	names := slices.Concat([]string{hostname(node), node.Name}, node.ExtraHostnames)
	if node.DNS.Domain != "" && !strings.Contains(names[0], ".") {
		names = slices.Insert(names, 0, names[0]+"."+node.DNS.Domain)
	}
	return distinct(names)
}

// distinct drops repeats and empty words, and keeps the order.
func distinct(words []string) []string {
	var kept []string
	for _, word := range words {
		if word != "" && !slices.Contains(kept, word) {
			kept = append(kept, word)
		}
	}
	return kept
}

func hostnamePart(s Spec, f *Facts) Part {
	name := hostname(s.Node)
	p := Part{
		// sudo looks the host's name up, and stalls on one that does not resolve.
		Address: s.at("hostname"), Needs: []engine.Address{s.at("hostsfile")},
		Fields:   map[string]string{"hostname": name},
		Files:    []File{{Path: "/etc/hostname", Content: []byte(name + "\n")}},
		Setup:    steps(agent.LoadHostname.With(rpc.None{})),
		Verify:   steps(agent.CheckHostname.With(name)),
		Teardown: steps(agent.LoadHostname.With(rpc.None{})),
	}
	if f.paths.has(cloudInitDir) {
		p.Files = append(p.Files, File{
			Path:    cloudInitDir + "/99-strake.cfg",
			Content: []byte(managed + "preserve_hostname: true\nmanage_etc_hosts: false\n"),
		})
	}
	return p
}

// hostsfilePart names only the node and the peers, so that other nodes come and go without a change here.
func hostsfilePart(s Spec, f *Facts) Part {
	p := Part{Address: s.at("hostsfile"), Fields: map[string]string{}}
	peers := slices.DeleteFunc(slices.Clone(s.Peers), func(peer Peer) bool { return peer.Node.Name == s.Node.Name })
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	var lines []string
	for i, peer := range slices.Insert(peers, 0, Peer{s.Node, s.Address}) {
		address, names := peer.Address.String(), strings.Join(hostNames(peer.Node), " ")
		if !peer.Address.IsValid() {
			address, p.Pending = engine.Unknown, true
		}
		lines = append(lines, address+" "+names)
		if i == 0 {
			p.Fields["address"], p.Fields["names"] = address, names
		} else {
			p.Fields["peers."+peer.Node.Name] = lines[i]
		}
	}
	block := agent.Block(lines...)
	p.Setup, p.Verify, p.Teardown = steps(agent.SetHosts.With(block)), steps(agent.CheckHosts.With(block)), steps(agent.SetHosts.With(""))
	if s.Cluster.InstallsKubernetes() {
		p.Files = []File{{Path: PodResolvConf, Content: s.podResolver(f).text()}}
	}
	return p
}

func timezonePart(s Spec, _ *Facts) Part {
	note := steps(agent.NoteTimeZone.With(rpc.None{}))
	return Part{
		Address: s.at("timezone"), Needs: []engine.Address{s.at("dns"), s.at("proxy")},
		Fields:   map[string]string{"timeZone": s.Node.TimeZone},
		Packages: []string{"tzdata"},
		Files:    []File{{Path: "/etc/localtime", Link: "/usr/share/zoneinfo/" + s.Node.TimeZone}},
		Setup:    note, Teardown: note,
	}
}
