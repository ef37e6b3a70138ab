package host

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed block.sh
var blockScript string

const (
	hostsfileKey = "hostsfile%2F"
	cloudInitDir = "/etc/cloud/cloud.cfg.d"
	managed      = "# Written by Strake, which undoes changes made here.\n"
)

// block marks lines as Strake's, for a file that it shares with others.
func block(lines ...string) string {
	return "# BEGIN strake\n" + strings.Join(append(lines, "# END strake\n"), "\n")
}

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
		Fields: map[string]string{"hostname": name},
		Files:  []File{{Path: "/etc/hostname", Content: []byte(name + "\n")}},
		Script: "hostname --file /etc/hostname",
		Undo:   "if [ -s /etc/hostname ]; then hostname --file /etc/hostname; fi",
		verify: fmt.Sprintf(`[ "$(</proc/sys/kernel/hostname)" = %s ] || { echo "the running host name differs"; false; }`, remote.Quote(name)),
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
	p.Script = blockScript + "[ -s /etc/hosts ] || printf '127.0.0.1 localhost\\n::1 localhost\\n' >/etc/hosts\n" +
		remote.Call("set_block /etc/hosts 644", block(lines...))
	p.verify = blockScript + remote.Call("has_block /etc/hosts", block(lines...))
	p.Undo = blockScript + "set_block /etc/hosts 644 ''"
	if s.Cluster.InstallsKubernetes() {
		p.Files = []File{{Path: PodResolvConf, Content: s.podResolver(f).text()}}
	}
	return p
}

func timezonePart(s Spec, _ *Facts) Part {
	// Only older releases have this file.
	const note = `if [ -e /etc/timezone ] && zone=$(readlink /etc/localtime); then echo "${zone#*/zoneinfo/}" >/etc/timezone; fi`
	return Part{
		Address: s.at("timezone"), Needs: []engine.Address{s.at("dns"), s.at("proxy")},
		Fields:   map[string]string{"timeZone": s.Node.TimeZone},
		Packages: []string{"tzdata"},
		Files:    []File{{Path: "/etc/localtime", Link: "/usr/share/zoneinfo/" + s.Node.TimeZone}},
		Script:   note, Undo: note,
	}
}
