package local

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestMountsAreInherited(t *testing.T) {
	file, err := parse("demo", "defaults: {mounts: {/src: {source: ./src, readOnly: true}, /data: {source: /data}}}\n"+
		"pools: {p: {nodes: {a: {}, b: {mounts: {/src: {source: /other}}}}}}")
	testenv.Must(t, err)
	equal(t, "a", fmt.Sprint(file.Nodes[0].Mounts), "map[/data:{/data false} /src:{"+filepath.Join(filepath.Dir(file.Path), "src")+" true}]")
	equal(t, "b", fmt.Sprint(file.Nodes[1].Mounts), "map[/data:{/data false} /src:{/other false}]")
}

func TestMistakesInMountsAndPorts(t *testing.T) {
	mounts := func(settings string) string { return "pools: {p: {count: 1, " + settings + "}}" }
	ports := func(ports, kubeadm string) string {
		return "provider: {local: {ports: {" + ports + "}}}\nkubernetes: {version: 1.37.2, kubeadm: {" + kubeadm + "}}\npools: {p: {role: control-plane, count: 1}}"
	}
	for settings, want := range map[string]string{
		mounts("mounts: {/src: {readOnly: true}}"):                                            "source is required",
		mounts("mounts: {/src: }"):                                                            "source is required",
		mounts("mounts: {/var/lib/etcd: {source: .}}"):                                        "writes and deletes files of its own",
		mounts("mounts: {/src: {source: a}, /src/b: {source: b}}"):                            "/src/b overlaps /src, where another folder is mounted",
		mounts("mounts: {/src: {source: a}}, disks: {d: {size: 1Gi, mount: /src/d}}"):         "where a disk is mounted",
		mounts("mounts: {/src: {source: a}}, services: {s: {files: {/src/f: {content: x}}}}"): "where the service s has a file",
		"provider: {local: {ports: {8080: 30080}}}\n" + mounts("image: debian-13"):            "installs no Kubernetes",
		ports("http: 30080", ""):                                                              `"http" is not a port`,
		ports("70000: 30080", ""):                                                             `"70000" is not a port`,
		ports("8080: 80", ""):                                                                 "80 is not a NodePort",
		ports("8080: 30080", "kubeProxy: {mode: nftables}"):                                   "nodePortAddresses",
	} {
		_, err := parse("demo", settings)
		testenv.WantError(t, err, want)
	}
	_, err := parse("demo", ports("80: 80", "cluster: {apiServer: {extraArgs: [{name: service-node-port-range, value: 80-32767}]}}"))
	testenv.Must(t, err)
}
