package inventory

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

// awkward is a folder's name that each reader on the way would act on.
const awkward = `a b 'c' "d" \e #f %h $(id) ` + "`id`" + ` {{ 1+1 }} {% if %} {#é`

// ansible runs one of Ansible's programs with Kubespray's lax SSH settings, which the inventory has to overrule.
func ansible(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "LC_ALL=C.UTF-8",
		"ANSIBLE_HOST_KEY_CHECKING=False", "ANSIBLE_SSH_ARGS=-F /dev/null -o UserKnownHostsFile=/dev/null",
		"ANSIBLE_INVENTORY_UNPARSED_FAILED=True", "ANSIBLE_TIMEOUT=120"}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func host(name, pool string, role v1.Role, address string, settings v1.SSH) Host {
	node := config.Node{Name: name, Pool: pool, Role: role}
	node.SSH = settings
	return Host{Node: node, Machine: provider.Machine{ID: name, Node: name, Address: address, BootToken: name}}
}

type listing map[string]struct {
	Hosts, Children []string
	Hostvars        map[string]map[string]json.RawMessage
}

func list(t *testing.T, file string, hosts ...Host) listing {
	t.Helper()
	path := filepath.Join(t.TempDir(), "new", file)
	a := access.New(access.Options{Store: state.Memory(), ExistingHosts: true})
	testenv.Must(t, Write(a, hosts, v1.Inventory{Path: path}, t.TempDir()))
	out, err := ansible(t, "ansible-inventory", "-i", path, "--list")
	var listed listing
	// A warning would not parse.
	if err != nil || json.Unmarshal([]byte(out), &listed) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return listed
}

func TestAnsibleInventoryReadsGroupsAndVariables(t *testing.T) {
	t.Parallel()
	cp := host("cp1", "etcd", v1.RoleControlPlane, "cp1.invalid", v1.SSH{User: "123", InstallerUser: "setup", Port: 2222, KnownHosts: "/dev/null"})
	cp.Machine.PrivateAddress = netip.MustParseAddr("192.0.2.11")
	no := host("no", "big-disks", v1.RoleWorker, "1:2:3:4:5:6:7:8", v1.SSH{User: "True", PrivateKey: "/keys/my key", KnownHosts: "/dev/null"})
	no.Address = netip.MustParseAddr("2001:db8::2")
	twin := host("007", "big-disks", v1.RoleWorker, "1:2:3:4:5:6:7:8", v1.SSH{KnownHosts: "/dev/null", Bastion: &v1.Bastion{Address: "bastion.invalid"}})
	for _, file := range []string{"hosts.ini", "hosts.yml"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			listed := list(t, file, no, cp, twin)
			for name, want := range map[string][]string{
				"kube_control_plane": {"cp1"}, "etcd": {"cp1"}, "kube_node": {"007", "no"},
				"pool_etcd": {"cp1"}, "pool_big_disks": {"007", "no"}, "k8s_cluster": {"kube_control_plane", "kube_node"},
			} {
				if got := slices.Concat(listed[name].Hosts, listed[name].Children); !slices.Equal(got, want) {
					t.Errorf("%s is %q, want %q", name, got, want)
				}
			}
			variables := listed["_meta"].Hostvars
			for _, want := range [][3]string{
				{"cp1", "ansible_host", `"cp1.invalid"`}, {"cp1", "ansible_user", `"123"`}, {"cp1", "ansible_port", "2222"},
				{"cp1", "ip", `"192.0.2.11"`}, {"cp1", "access_ip", `"192.0.2.11"`}, {"cp1", "etcd_member_name", `"cp1"`},
				{"cp1", "ansible_ssh_private_key_file", ""}, {"no", "ansible_ssh_private_key_file", `"/keys/my key"`},
				{"no", "ansible_host", `"1:2:3:4:5:6:7:8"`}, {"no", "ansible_user", `"True"`},
				{"no", "ip6", `"2001:db8::2"`}, {"no", "ip", ""}, {"007", "ip", ""},
			} {
				if got := string(variables[want[0]][want[1]]); got != want[2] {
					t.Errorf("%s of %s is %s, want %s", want[1], want[0], got, want[2])
				}
			}
			if string(variables["no"]["ansible_control_path"]) == string(variables["007"]["ansible_control_path"]) {
				t.Error("two hosts with one address share a connection")
			}
		})
	}
	if got := list(t, "alone.yaml", cp)["kube_node"].Hosts; !slices.Equal(got, []string{"cp1"}) {
		t.Errorf("with no workers, kube_node is %q", got)
	}
}

func TestAnsibleReachesMachinesAndChecksTheirKeys(t *testing.T) {
	t.Parallel()
	for _, format := range []v1.InventoryFormat{v1.InventoryINI, v1.InventoryYAML} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), awkward)
			a := access.New(access.Options{Cluster: "demo", Store: state.Memory(), Dial: new(sshd.Network).Dial})
			defer a.Close()
			boot, err := a.Boot(config.Node{})
			testenv.Must(t, err)
			bastion, otherBastion := sshd.Start(t, sshd.Options{}), sshd.Start(t, sshd.Options{})
			bastionKey := filepath.Join(dir, "bastion")
			testenv.Must(t, atomicfile.Write(bastionKey, bastion.Key.PEM, 0o600))

			var hosts []Host
			servers := map[string]*sshd.Server{}
			for _, c := range []struct {
				name, address string
				bastion       *v1.Bastion
			}{
				{"direct", "127.0.0.1", nil},
				{"behind", "::1", &v1.Bastion{Address: bastion.Host, Port: bastion.Port, User: sshd.NoLogin, PrivateKey: bastionKey}},
				{"changed", "127.0.0.1", nil},
				{"bastionchanged", "127.0.0.1", &v1.Bastion{Address: otherBastion.Host, Port: otherBastion.Port, PrivateKey: otherBastion.Key.File}},
			} {
				server := sshd.Start(t, sshd.Options{Host: c.address, HostKeys: [][]byte{boot.HostKey(c.name)}, Authorized: []string{boot.AuthorizedKey}})
				h := host(c.name, "all", v1.RoleWorker, c.address, v1.SSH{User: sshd.Admin, Port: server.Port,
					HostKeys: v1.HostKeysAcceptNew, KnownHosts: "/dev/null", Bastion: c.bastion})
				testenv.Must(t, a.RotateHostKey(t.Context(), h.Node, h.Machine))
				hosts, servers[c.name] = append(hosts, h), server
			}
			path := filepath.Join(dir, "inventory."+string(format))
			testenv.Must(t, Write(a, hosts, v1.Inventory{Path: path, Format: format}, dir))
			if info, err := os.Stat(filepath.Join(dir, "id_ed25519")); err != nil || info.Mode().Perm() != 0o600 {
				t.Fatalf("the key file: %v, %v", info, err)
			}
			servers["changed"].Stop()
			sshd.Start(t, sshd.Options{Port: servers["changed"].Port, Authorized: []string{boot.AuthorizedKey}})
			otherBastion.Stop()
			sshd.Start(t, sshd.Options{Port: otherBastion.Port, Authorized: []string{otherBastion.Key.Line}})

			// Ansible would take braces in the path of the inventory itself for a template.
			plain := filepath.Join(t.TempDir(), filepath.Base(path))
			testenv.Must(t, os.Rename(path, plain))
			out, _ := ansible(t, "ansible", "-i", plain, "k8s_cluster", "-m", "raw", "-a", `echo "$(id -un) at ${SSH_CONNECTION##* }"`)
			for _, want := range []string{
				fmt.Sprint("admin at ", servers["direct"].Port), fmt.Sprint("admin at ", servers["behind"].Port),
				"\nchanged | UNREACHABLE", "\nbastionchanged | UNREACHABLE",
			} {
				if !strings.Contains("\n"+out, want) {
					t.Errorf("the output lacks %q:\n%s", want, out)
				}
			}
			if strings.Count(out, "Host key verification failed") < 2 || strings.Count(bastion.Log(), "Accepted publickey for jump") != 2 {
				t.Errorf("Ansible said:\n%s\nThe bastion said:\n%s", out, bastion.Log())
			}
		})
	}
}

func TestWhatCannotBeWrittenIsRefused(t *testing.T) {
	t.Parallel()
	a := access.New(access.Options{Store: state.Memory(), ExistingHosts: true})
	path := filepath.Join(t.TempDir(), "hosts")
	testenv.Must(t, os.WriteFile(path, []byte("before"), 0o644))
	for want, c := range map[string]struct {
		key    string
		format v1.InventoryFormat
	}{`"/a\nb"`: {key: "/a\nb"}, `"/${HOME}"`: {key: "/${HOME}"}, "use ini or yaml": {format: "toml"}, "not written by Strake": {}} {
		hosts := []Host{host("a", "p", v1.RoleWorker, "a.invalid", v1.SSH{PrivateKey: c.key, KnownHosts: "/dev/null"})}
		if err := Write(a, hosts, v1.Inventory{Path: path, Format: c.format}, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %s, got: %v", want, err)
		}
	}
	if text, _ := os.ReadFile(path); string(text) != "before" {
		t.Errorf("the old inventory is now %q", text)
	}
}

func TestWriteReplacesAnEarlierInventoryThroughALink(t *testing.T) {
	t.Parallel()
	a := access.New(access.Options{Store: state.Memory(), ExistingHosts: true})
	file, link := filepath.Join(t.TempDir(), "hosts"), filepath.Join(t.TempDir(), "link")
	testenv.Must(t, os.Symlink(file, link))
	for _, path := range []string{file, link} {
		hosts := []Host{host(filepath.Base(path), "p", v1.RoleWorker, "a.invalid", v1.SSH{KnownHosts: "/dev/null"})}
		testenv.Must(t, Write(a, hosts, v1.Inventory{Path: path}, t.TempDir()))
	}
	if text, _ := os.ReadFile(file); !strings.Contains(string(text), "\n[pool_p]\nlink\n") {
		t.Errorf("the inventory is:\n%s", text)
	}
}
