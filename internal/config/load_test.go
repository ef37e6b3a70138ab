package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Cluster{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestExamples(t *testing.T) {
	for name, want := range map[string][]string{
		"local":    {"demo-control-1", "demo-workers-1", "demo-workers-2"},
		"local-ha": {"batch", "ha-control-1", "ha-control-2", "ha-control-3", "web"},
		"hosts":    {"cp1", "store1", "store2"},
	} {
		c, err := Load("testdata/"+name+".yaml", testRules())
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, n := range c.Nodes {
			got = append(got, n.Name)
		}
		same(t, name, got, want)
	}
}

func TestJSONReadsLikeYAML(t *testing.T) {
	for _, name := range []string{"local", "local-ha", "hosts"} {
		want, err := Load("testdata/"+name+".yaml", testRules())
		if err != nil {
			t.Fatal(err)
		}
		got, err := Parse(want.Path, asJSON(t, want.Path), testRules())
		if err != nil {
			t.Fatal(err)
		}
		same(t, name, got, want)
	}
}

func TestDefaults(t *testing.T) {
	c := load(t, "provider:\n  local:\ninventory: {path: out/hosts.yml}\naddons: {a: {manifests: [a.yaml]}}")
	access := v1.SSH{User: "root", Port: 22, HostKeys: v1.HostKeysKnown, KnownHosts: "/home/tester/.ssh/known_hosts"}
	same(t, "cluster", c, &Cluster{
		Path: "/project/cluster.yaml", ProviderName: "local",
		Cluster: v1.Cluster{
			APIVersion: "strake/v1", Kind: "Cluster", Name: "demo", SSH: access,
			Provider: v1.Provider{Local: &v1.Local{Egress: new(true)}},
			Bundle:   v1.Bundle{Transfer: v1.TransferPush},
			Kubernetes: v1.Kubernetes{
				Install: new(true), Version: "1.34.3", PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/16",
				CNI: v1.CNIVXLAN, Drain: v1.Drain{Timeout: "5m"},
			},
			Pools:     map[string]v1.Pool{"control": {Role: v1.RoleControlPlane, Count: new(1), MaxUnavailable: 1}},
			Addons:    map[string]v1.Addon{"a": {Namespace: "default", Timeout: "5m", Manifests: []string{"/project/a.yaml"}}},
			Inventory: &v1.Inventory{Path: "/project/out/hosts.yml", Format: v1.InventoryYAML},
		},
		Nodes: []Node{{Name: "demo-control-1", Pool: "control", Role: v1.RoleControlPlane, DefaultImage: true, Node: v1.Node{
			Hostname: "demo-control-1",
			Settings: v1.Settings{
				Image: "debian-13", SSH: access, Swap: v1.SwapOff,
				Liveness: v1.Liveness{Port: 22, Interval: "100ms", Timeout: "5m"},
			},
		}}},
	})
	same(t, "image on existing hosts", load(t, onHosts).Nodes[0].Image, "")
}

func TestInheritance(t *testing.T) {
	c := load(t, `
ssh: {user: top, port: 2201, privateKey: ~/top, bastion: {address: gate.invalid, port: 2202}}
defaults:
  ssh: {user: default}
  protect: true
  labels: {a: default, b: default, c: default}
  taints: [default:NoSchedule]
  dns: {servers: [192.0.2.1], domain: a.invalid}
  disks: {one: {device: /dev/a, mount: /a, filesystem: xfs}, two: {device: /dev/b}}
pools:
  control:
    role: control-plane
    labels: {b: pool, c: pool}
    dns: {servers: [192.0.2.2]}
    nodes:
      plain: {address: a.invalid}
      empty:
      own:
        ssh: {privateKey: keys/own, bastion: {address: other.invalid}}
        protect: false
        labels: {c: node}
        taints: []
        disks: {one: {device: /dev/c, mount: /c}}`+onHosts)
	own, plain := c.node(t, "own"), c.node(t, "plain")
	same(t, "labels", own.Labels, map[string]string{"a": "default", "b": "pool", "c": "node"})
	same(t, "a neighbour's labels", plain.Labels, map[string]string{"a": "default", "b": "pool", "c": "pool"})
	same(t, "taints", [][]string{own.Taints, plain.Taints}, [][]string{{}, {"default:NoSchedule"}})
	same(t, "protect", []bool{own.Protected(), plain.Protected()}, []bool{false, true})
	same(t, "dns", own.DNS, v1.DNS{Servers: []string{"192.0.2.2"}, Domain: "a.invalid"})
	same(t, "disks", own.Disks, map[string]v1.Disk{
		"one": {Device: "/dev/c", Volume: v1.Volume{Filesystem: v1.Ext4, Mount: "/c", Fstab: new(true)}},
		"two": {Device: "/dev/b", Volume: v1.Volume{Filesystem: v1.RawDisk, Fstab: new(true)}},
	})
	same(t, "bastion", *own.SSH.Bastion, v1.Bastion{Address: "other.invalid", User: "default", Port: 2202, PrivateKey: "/project/keys/own"})
	same(t, "key", plain.SSH.PrivateKey, "/home/tester/top")
	same(t, "liveness port", plain.Liveness.Port, 2201)
	same(t, "a node with no settings", c.node(t, "empty").Settings, plain.Settings)
}

// fill sets every field, so that one added to api/v1 and forgotten in inherit shows.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range v.Fields() {
			fill(f)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), reflect.Zero(v.Type().Elem()))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case reflect.String:
		v.SetString("text")
	case reflect.Int:
		v.SetInt(1)
	default:
		v.SetBool(true)
	}
}

func TestEverySettingIsInherited(t *testing.T) {
	var full v1.Settings
	fill(reflect.ValueOf(&full).Elem())
	empty := v1.Settings{SSH: v1.SSH{Bastion: &v1.Bastion{}}}
	same(t, "from afar", inherit(empty, full), full)
	same(t, "from near", inherit(full, empty), full)
}

func TestScalarsAreReadAsWritten(t *testing.T) {
	c := load(t, `
kubernetes: {version: v1.32.10}
defaults:
  labels: {a: 1.10, b: true, c: 007, d: , 1.20: no}
  annotations: {note: "two\nlines"}
  swap: off
  liveness: {port: 80.0}
  machine: {cpu: 2, memory: 4GiB}
  sysctls: {vm.swappiness: 010}
  services:
    s: {files: {/a: {content: "", mode: 0644}, /b: {content: 1.0, mode: 755}, /c: {content: x, mode: 0o4755, owner: 0:0}}}`)
	n := c.Nodes[0]
	same(t, "version", c.Kubernetes.Version, "1.32.10")
	same(t, "labels", n.Labels, map[string]string{"a": "1.10", "b": "true", "c": "007", "d": "", "1.20": "no"})
	same(t, "annotation", n.Annotations["note"], "two\nlines")
	same(t, "port", n.Liveness.Port, 80)
	same(t, "swap", n.Swap, v1.SwapOff)
	same(t, "machine", []int64{n.Machine.CPU.Milli(), n.Machine.Memory.Value()}, []int64{2000, 4 << 30})
	same(t, "sysctl", n.Sysctls["vm.swappiness"], "010")
	same(t, "files", n.Services["s"].Files, map[string]v1.File{
		"/a": {Content: new(""), Mode: "0644", Owner: "root"},
		"/b": {Content: new("1.0"), Mode: "0755", Owner: "root"},
		"/c": {Content: new("x"), Mode: "4755", Owner: "0:0"},
	})
}

func TestFreeFormValuesKeepTheirTypes(t *testing.T) {
	helm := load(t, `
addons:
  a:
    helm:
      chart: charts/a
      values:
        base: &base {whole: 9007199254740993, fraction: -0.5, power: 1e3, mode: 0644}
        more: {<<: *base, mode: "0644", 1: [true, null, off, 2001-01-01, --flag=a:b]}`).Addons["a"].Helm
	same(t, "chart", helm.Chart, "/project/charts/a")
	same(t, "values", helm.Values, v1.Object{
		"base": map[string]any{"whole": int64(9007199254740993), "fraction": -0.5, "power": 1000.0, "mode": int64(0o644)},
		"more": map[string]any{
			"whole": int64(9007199254740993), "fraction": -0.5, "power": 1000.0, "mode": "0644",
			"1": []any{true, nil, "off", "2001-01-01", "--flag=a:b"},
		},
	})
}

func TestGoodValuesOfEveryFormAreAccepted(t *testing.T) {
	public, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		t.Fatal(err)
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	c := load(t, `
backup: {recipients: [`+identity.Recipient().String()+`]}
bundle: {transfer: download, mirrors: {binaries: "http://[2001:db8::1]:8080/k8s/", images: m.invalid:5000/k8s}}
addons: {a: {helm: {chart: oci://r.invalid:5000/charts/a, version: v1.2.3-rc.1+b}}}
defaults:
  timeZone: America/Port-au-Prince
  users: {deploy: {publicKeys: ['from="192.0.2.0/24" `+strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))+` me@a']}}
  modules: [ip_vs, dm-crypt]
  sysctls: {net.ipv4.ip_local_port_range: 1024 65000, net/ipv4/conf/eth0.1/rp_filter: 2}
  registryMirrors: {docker.io: [http://m.invalid:5000], r.invalid:5000: [https://m.invalid/v2/r]}
  proxy: {https: http://me:p%40ss$@p.invalid:3128, noProxy: [.a.invalid, 10.0.0.0/8, ::1, "*"]}
  disks:
    a: {size: 2Gi, partitions: {a: {size: 1Gi, mount: "/srv/it's $(here)"}, b: {filesystem: swap, fstab: false}}}
    b: {size: 1G, mount: /var/lib/etcd, wipe: true}
  services:
    a: {packages: [g++, libc6], units: [getty@tty1.service], script: "a\nb\n", after: [b]}
    b:
pools:
  control: {role: control-plane, nodes: {cp1.a.invalid: {hostname: cp1, extraHostnames: [cp1, API.a.invalid]}}}
  none: {count: 0}`)
	same(t, "mirror", c.Bundle.Mirrors.Binaries, "http://[2001:db8::1]:8080/k8s")
	same(t, "nodes", len(c.Nodes), 1)
}

func TestMachinesOnly(t *testing.T) {
	c := load(t, "kubernetes: {install: false}\nnetwork: {cidr: 10.0.0.0/8}\npools: {a: {count: 5000}}")
	same(t, "Kubernetes", c.InstallsKubernetes(), false)
	same(t, "nodes", len(c.Nodes), MaxNodes)
}

func TestBundleSource(t *testing.T) {
	t.Setenv("STRAKE_BUNDLE_FROM", "packages")
	same(t, "unset", load(t, "").Bundle.From, v1.Source(""))
	same(t, "written", load(t, "bundle: {from: upstream}").Bundle.From, v1.FromUpstream)
	same(t, "archive", load(t, "bundle: {path: ../b.tar}").Bundle, v1.Bundle{Path: "/b.tar", Transfer: v1.TransferPush})
	expect(t, "bundle: {from: packages, transfer: »download}", "bundle.from says packages")
}

func TestLocalFilesAreReadIn(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	inline, err := json.Marshal(ca)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write(t, dir, "ca.pem", ca)
	write(t, dir, "both.pem", ca+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("x")})))
	write(t, dir, "blob", "\x00\xff\r\n")
	fragment := func(ca string) string {
		return "kubernetes: {version: 1.34.3, apiServer: {oidc: {issuerURL: https://a.invalid, clientID: 1, caCertificate: " + ca + "}}}\n" +
			"defaults: {services: {s: {files: {/a: {source: blob}}}}}"
	}

	for _, given := range []string{"ca.pem", string(inline)} {
		c, err := Load(write(t, dir, "cluster.yaml", file(fragment(given))), testRules())
		if err != nil {
			t.Fatal(err)
		}
		same(t, "CA", c.Kubernetes.APIServer.OIDC.CACertificate, ca)
		same(t, "file", c.Nodes[0].Services["s"].Files["/a"], v1.File{Content: new("\x00\xff\r\n"), Mode: "0644", Owner: "root"})
	}
	for given, want := range map[string]string{"blob": "must be whole PEM", "both.pem": "only certificates", "gone.pem": "cannot be read"} {
		expectWith(t, filepath.Join(dir, "cluster.yaml"), testRules(), fragment("»"+given), want)
	}
}

func TestLoadOfAMissingOrHugeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if _, err := Load(path, testRules()); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "strake init") {
		t.Errorf("got %v", err)
	}
	if err := os.Truncate(write(t, filepath.Dir(path), "cluster.yaml", ""), 1<<32); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path, testRules()); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestParseTaint(t *testing.T) {
	for text, want := range map[string]corev1.Taint{
		"a.invalid/b=c:NoExecute": {Key: "a.invalid/b", Value: "c", Effect: corev1.TaintEffectNoExecute},
		"a:PreferNoSchedule":      {Key: "a", Effect: corev1.TaintEffectPreferNoSchedule},
		"a=:NoSchedule":           {Key: "a", Effect: corev1.TaintEffectNoSchedule},
		"a=b":                     {},
		":NoSchedule":             {},
		"a=b=c:NoSchedule":        {},
		"a:NoSchedule-":           {},
	} {
		got, err := ParseTaint(text)
		if got != want || (err != nil) != (want.Key == "") {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"local", "local-ha", "hosts"} {
		data, err := os.ReadFile("testdata/" + name + ".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	for _, fragment := range []string{
		"defaults: &d {labels: &l {a: !!str 1}, dsks: {d: {size: 1Gi, partitions: {p: *l}}}}\npools: {a: {<<: [*d], nodes: {? x : }}}",
		"addons: {a: {after: [b], helm: {chart: x, values: {a: [1e3, 0x1f, ~]}}}, b: {manifests: [~, x]}}\nssh: >-\n  a\n",
		"%YAML 1.2\n---\n{\"kubernetes\":{\"kubeadm\":{\"cluster\":{\"etcd\":null}}}}\n...",
		"provider: {hosts: {}}\naccess: {ssh: [192.0.2.7]}\ndefaults: {firewall: {a: {ports: 1-2, from: [0.0.0.0/0]}}, machine: {type: a}}",
		"loadBalancers: {a: {port: 1, pools: [a]}}\nstate: {s3: {bucket: abc, region: a}}\npools: {a: {count: 1, scale: {min: 0, max: 2}}}",
	} {
		f.Add([]byte(file(fragment)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rules := [][]Rules{testRules(), {cloudRules()}, {managedRules("kubernetes.apiServer.extraSANs", "disks.*.size")}}
		c, err := Parse("/project/cluster.yaml", data, rules[len(data)%len(rules)])
		if err == nil {
			if _, err := json.Marshal(c); err != nil || c.ProviderName == "" {
				t.Fatalf("an unusable cluster was accepted: %v", err)
			}
			return
		}
		var all Diagnostics
		if !errors.As(err, &all) || len(all) == 0 {
			t.Fatalf("got %v, want diagnostics", err)
		}
		for _, d := range all {
			if d.Line < 1 || d.Column < 1 || hasControl(d.Message+d.Source) || strings.Contains(d.Message, "(PANIC=") {
				t.Fatalf("bad diagnostic %#v", d)
			}
		}
	})
}

func TestTheManualsExampleIsValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/file.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	c, err := Parse("cluster.yaml", []byte(example), testRules())
	if err != nil {
		t.Fatal(err)
	}
	same(t, "labels", c.node(t, "batch").Labels, map[string]string{"tier": "batch"})
}
