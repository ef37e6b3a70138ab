package host

import (
	"strings"
	"testing"
)

// Whatever a host prints is facts or an error. Each block gets the same text, so each parser sees all of it.
func FuzzFacts(f *testing.F) {
	for _, seed := range []string{
		"|-- 10.0.0.5\n/32 host LOCAL\n2: eth0    inet 10.0.0.5/24 scope global eth0\n",
		"eth0\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0\n   0: 00000000:0016 00000000:0000 0A 0\n",
		"fd000000000000000000000000000005 02 40 00 80 eth0\nfd000000000000000000000000000000 40 0 00 0 1 0 0 1 eth0\n",
		"fd000000 40 0 00 0 1 0 0 1 eth0\n",
		"installed\tcontainerd.io\tcontainerd, runc (= 1)\nnameserver 10.0.0.2\nsearch a b\noptions ndots:2\nMemTotal: 4 kB\n",
		"/etc/a\x00644\x00root\x000\x00root\x000\x00", `{"digest": "a", "files": [{"path": "/etc/a"}]}` + "\nits check fails\n",
	} {
		f.Add(seed)
	}
	names := strings.Split("os,memory,limits,cores,paths,ipv4,ipv6,routes4,routes6,devices,resolv,resolv-upstream,listeners,"+
		"packages,links,modes,hashes,units,part a,end", ",")
	f.Fuzz(func(t *testing.T, text string) {
		blocks := map[string]string{}
		for _, name := range names {
			blocks[name] = text
		}
		facts, err := parseFacts(blocks)
		if err != nil {
			t.Fatal(err)
		}
		facts.fileDrift(facts.record("a").Files)
		for _, address := range facts.Addresses {
			if !address.IP.IsValid() {
				t.Fatalf("an address is not valid: %v", facts.Addresses)
			}
		}
		for _, route := range facts.Routes {
			if !route.To.IsValid() {
				t.Fatalf("a route is not valid: %v", facts.Routes)
			}
		}
	})
}
