package host

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/wait"
)

const awkward = "it's \"a\" $(touch /ran) `touch /ran` $HOME \\n * %s;\n-second line"

func (w *machine) await(path string) {
	w.t.Helper()
	err := wait.Until(w.t.Context(), 2*time.Minute, wait.Interval, func(context.Context) error {
		if !w.Exists(path) {
			return errors.New(path + " does not exist")
		}
		return nil
	})
	if err != nil {
		w.t.Fatal(err)
	}
}

// cutAt starts an apply, and kills it once path exists.
func (w *machine) cutAt(path string) {
	w.t.Helper()
	ctx, cut := context.WithCancel(w.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.try(ctx) }()
	w.await(path)
	cut()
	if <-ended == nil {
		w.t.Fatal("the apply was not cut off")
	}
}

func TestTextArrivesAsText(t *testing.T) {
	w := newMachine(t)
	path, binary := "/srv/"+awkward+"/"+awkward+"\n", strings.Repeat("\x00\xff\n", 100_000)
	for _, content := range []string{awkward, awkward + "\n\n"} {
		w.service(awkward, v1.Service{
			Files:  map[string]v1.File{path: text(content), "/srv/binary": text(binary), "/empty": {Content: new(""), Mode: "0000"}},
			Script: "printf %s " + remote.Quote(content) + " >/srv/said",
			Check:  "[ \"$(head -c 4 /srv/said)\" = \"it's\" ]",
		})
		w.apply()
		w.holds(path, content)
		w.holds("/srv/said", content)
		w.holds("/srv/binary", binary)
	}
	if mode := w.Sh("stat -c %a /empty"); mode != "0\n" {
		t.Errorf("mode 0000 became %s", mode)
	}
	w.Write(path, "other")
	w.repair(`-second line\n" was changed on the host`)
	w.spec.Node.Services = nil
	w.repair("delete service/n1/" + awkward)
	w.gone("/ran", "/srv/"+awkward, "/empty")
}

func TestWordsThatCannotBeQuotedAreRefused(t *testing.T) {
	for name, node := range map[string]v1.Node{
		"hostname":  {Hostname: "a$(b)"},
		"extra":     {ExtraHostnames: []string{"a\n1.2.3.4 b"}},
		"zone":      {Settings: v1.Settings{TimeZone: "../../etc/shadow"}},
		"search":    {Settings: v1.Settings{DNS: v1.DNS{Search: []string{"a\nnameserver b"}}}},
		"sysctl":    {Settings: v1.Settings{Sysctls: map[string]string{"net.a": "1\nkernel.b = 2"}}},
		"module":    {Settings: v1.Settings{Modules: []string{"-r"}}},
		"user":      {Settings: v1.Settings{Users: map[string]v1.User{"a`b`": {}}}},
		"key":       {Settings: v1.Settings{Users: map[string]v1.User{"a": {PublicKeys: []string{"a\nb"}}}}},
		"registry":  {Settings: v1.Settings{RegistryMirrors: map[string][]string{"../x": nil}}},
		"proxy":     {Settings: v1.Settings{Proxy: v1.Proxy{HTTP: `http://u:hunter2"@proxy.invalid`}}},
		"unit":      {Settings: v1.Settings{Services: map[string]v1.Service{"a": {Units: []string{"*"}}}}},
		"path":      {Settings: v1.Settings{Services: map[string]v1.Service{"a": {Files: map[string]v1.File{"/a/../b": text("")}}}}},
		"same file": {Settings: v1.Settings{Services: map[string]v1.Service{"a": {Files: map[string]v1.File{"/etc/hostname": text("")}}}}},
	} {
		spec := testSpec(true)
		spec.Node.Node = node
		if _, err := Items(spec, nil); err == nil || !strings.HasPrefix(err.Error(), "n1: ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAddressesAndNeeds(t *testing.T) {
	list := func(spec Spec, f *Facts) (all string) {
		items, err := Items(spec, f)
		if err != nil {
			t.Fatal(err)
		}
		for _, item := range items {
			all += string(item.Action) + " " + string(item.Address)
			for _, need := range item.Needs {
				all += " <" + string(need)
			}
			all += "\n"
		}
		return all
	}
	const machine = "create hostsfile/n1\ncreate hostname/n1 <hostsfile/n1\n"
	if got := list(testSpec(false), nil); got != machine {
		t.Errorf("with no Kubernetes:\n%s", got)
	}
	spec := testSpec(true)
	for _, f := range []*Facts{nil, {}, {Container: true}} {
		if got := list(spec, f); got != machine+"create swap/n1\ncreate packages/n1\ncreate kernel/n1 <packages/n1\ncreate runtime/n1 <packages/n1 <kernel/n1\n" {
			t.Errorf("with facts %v:\n%s", f, got)
		}
	}
	spec.Node.DNS.Domain = "rack.invalid"
	spec.Node.Disks = map[string]v1.Disk{"data": {}}
	spec.Node.Services = map[string]v1.Service{"a": {After: []string{"b"}}, "b": {}}
	contains(t, list(spec, nil), "service/n1/a <packages/n1 <dns/n1 <hostname/n1 <disk/n1/data <service/n1/b\n", "packages/n1 <dns/n1\n")
}

func TestServiceRunsAgainOnlyWhenItMust(t *testing.T) {
	w := newMachine(t)
	w.unit("web.service")
	w.installed("web")
	secret := text("hunter2")
	secret.Mode, secret.Owner = "2640", "daemon:1"
	service := v1.Service{
		Packages: []string{"web"}, Files: map[string]v1.File{"/etc/web/conf": secret}, Units: []string{"web"},
		Script: "printf x >>/runs; touch /made; sleep 600 &", Check: "test -e /made",
	}
	w.service("web", service)
	w.apply()
	if got := w.Sh("stat -c '%a %U %g' /etc/web/conf; stat -c %a /var/lib/strake/parts"); got != "2640 daemon 1\n700\n" {
		t.Errorf("the file and the records are %q", got)
	}

	for _, c := range []struct{ damage, reason, runs string }{
		{"systemctl stop web", "web.service is not active", ""},
		{"systemctl disable web", "web.service is not enabled", ""},
		{"rm /made", "its check fails", "x"},
		{"rm -r /etc/web", "/etc/web/conf is missing", "x"},
		{"chmod 666 /etc/web/conf", "has mode 666, not 2640", "x"},
		{"chown root /etc/web/conf", "belongs to root:daemon, not daemon:1", "x"},
		{"cp /etc/web/conf /copy; ln -sf /copy /etc/web/conf", "was changed on the host", "x"},
	} {
		w.Sh(": >/runs; " + c.damage)
		w.Calls()
		w.repair("update service/n1/web: ", c.reason)
		w.holds("/runs", c.runs)
		if restarted := strings.Contains(w.Calls(), "systemctl restart -- web"); restarted != (c.runs != "") {
			t.Errorf("after %q, restarted is %v", c.damage, restarted)
		}
	}

	service.Files["/etc/web/conf"] = text("hunter3")
	service.Script += "\ntrue"
	lacks(t, describe(w.plan()), "hunter")
	w.service("web", service)
	w.repair("/etc/web/conf is to be written, its script changed")
	w.Sh(": >/var/lib/dpkg/status")
	contains(t, describe(w.plan()), "the package web is missing")
}

func TestRemovalPutsBackWhatWasThere(t *testing.T) {
	w := newMachine(t)
	w.unit("theirs.service")
	w.Sh("systemctl enable --now theirs; echo old >/etc/theirs; chmod 640 /etc/theirs; ln -s theirs /etc/link")
	w.service("a", v1.Service{Units: []string{"ours", "theirs"}, Files: map[string]v1.File{
		"/etc/theirs": text("new"), "/etc/link": text("new"), "/etc/new/deep/file": text("new"), "/etc/moves": text("a"),
		"/etc/systemd/system/ours.service": text("[Service]\n"),
	}})
	w.spec.Extra = []Part{{Address: "agent/n1", Teardown: steps(touch.With("/undone"))}}
	w.apply()

	// The test applies deletions last, so the old owner of /etc/moves goes after the new one has written it.
	w.spec.Node.Services, w.spec.Extra = nil, nil
	w.service("b", v1.Service{Files: map[string]v1.File{"/etc/moves": text("b")}})
	w.Calls()
	w.repair("delete service/n1/a", "delete agent/n1", "create service/n1/b")
	w.holds("/etc/moves", "b")
	w.holds("/undone", "")
	if got := w.Sh("cat /etc/theirs; stat -c %a /etc/theirs; readlink /etc/link; ls /run/sandbox/active /run/sandbox/enabled | grep service"); got != "old\n640\ntheirs\ntheirs.service\ntheirs.service\n" {
		t.Errorf("after the removal: %q", got)
	}
	contains(t, w.Calls(), "try-restart -- theirs")
	w.gone("/etc/new", "/etc/systemd/system/ours.service")

	w.service("b", v1.Service{})
	w.repair("/etc/moves is no longer wanted")
	w.gone("/etc/moves")
}

func TestCutOffPartIsRedone(t *testing.T) {
	w := newMachine(t)
	w.unit("web.service")
	service := v1.Service{Files: map[string]v1.File{"/conf": text("1")}, Units: []string{"web"}, Script: "[ ! -e /slow ] || { touch /begun; sleep 600; }"}
	w.service("web", service)
	w.apply()

	// The file is repaired before the cut, so only the record shows that the restart is still due.
	w.Sh("touch /slow; echo 2 >/conf")
	w.cutAt("/begun")
	w.holds("/conf", "1")
	w.Sh("rm /slow")
	w.Calls()
	w.repair("the last apply did not finish it")
	contains(t, w.Calls(), "systemctl restart -- web")
}

func TestFailuresNameTheirCause(t *testing.T) {
	w := newMachine(t)
	w.apply()
	w.Sh("mkdir /small; mount -t tmpfs -o size=64k small /small; echo old >/small/file")
	w.service("a", v1.Service{Files: map[string]v1.File{"/small/file": text(strings.Repeat("x", 1<<17))}})
	w.fails("set up service/n1/a", "no space left on device", "cannot write /small/file")
	if got := w.Sh("ls -A /small; cat /small/file"); got != "file\nold\n" {
		t.Errorf("the full disk holds %q", got)
	}
	w.Sh("mount -o remount,size=1m /small")
	w.apply()

	w.service("a", v1.Service{Script: "echo hunter2; echo no luck >&2; false; touch /went-on"})
	err := w.try(t.Context())
	failsWith(t, err, "no luck", "the script failed with status 1")
	lacks(t, err.Error(), "hunter2")
	w.gone("/went-on")

	w.service("a", v1.Service{Files: map[string]v1.File{"/etc": text("")}})
	w.fails("cannot write /etc: it is a folder")
	w.service("a", v1.Service{Files: map[string]v1.File{"/owned": {Content: new(""), Owner: "nobody-here"}}})
	w.fails("invalid user", "cannot write /owned")

	w.unit("web.service")
	w.Write("/run/sandbox/broken/web.service", "")
	w.service("a", v1.Service{Units: []string{"web"}})
	w.fails("the journal of", "--unit=web", "web.service does not start")
	w.Sh("rm /run/sandbox/broken/*")
	w.apply()
	w.holds("/small/file", "old\n")
}

func TestExtraParts(t *testing.T) {
	w := newMachine(t)
	w.apply()
	w.unit("kubelet.service")
	w.unit("proxy.service")
	w.spec.Extra = []Part{
		{Address: "kubelet/n1", Enable: []string{"kubelet.service"}},
		{Address: "apiproxy/n1", Units: []string{"proxy.service"}, Reload: true, Fields: map[string]string{"servers": "a"}},
	}
	run := &counter{Caller: w}
	for _, item := range w.plan() {
		if err := item.Change.Apply(t.Context(), nil, run); err != nil {
			t.Fatal(err)
		}
	}
	if n := run.calls.Load(); n != 2 {
		t.Errorf("two parts took %d calls", n)
	}
	w.gone("/run/sandbox/active/kubelet.service")
	w.spec.Extra[1].Fields = map[string]string{"servers": "a b"}
	w.Sh("systemctl disable kubelet")
	w.Calls()
	w.repair("servers: a -> a b", "kubelet.service is not enabled")
	contains(t, w.Calls(), "reload-or-restart -- proxy.service")

	// A process that runs as an older unit file said would not become the new one by a reload.
	w.spec.Extra[1].Files = []File{{Path: "/etc/systemd/system/proxy.service", Content: []byte("[Service]\n")}}
	w.apply()
	contains(t, w.Calls(), "systemctl restart -- proxy.service")

	w.spec.Extra[1].Pending = true
	contains(t, describe(w.plan()), "update apiproxy/n1: it depends on values known after apply")
	w.fails("not known yet")
}

func TestAPlanShowsWhatACheckFinds(t *testing.T) {
	w := newMachine(t)
	w.spec.Extra = []Part{{Address: "link/n1", Setup: steps(touch.With("/run/link")), Verify: steps(needsFile.With("/run/link"))}}
	w.apply()
	w.Sh("rm /run/link")
	w.repair("link/n1: stat /run/link: no such file")
}

func TestHostNames(t *testing.T) {
	w := newMachine(t)
	w.Sh("mkdir -p " + cloudInitDir + "; printf '10.0.0.9 theirs' >/run/hosts; mount --bind /run/hosts /etc/hosts")
	w.spec.Node.Hostname, w.spec.Node.DNS.Domain = "one", "rack.invalid"
	peer := Peer{Node: config.Node{Name: "cp1", Node: v1.Node{ExtraHostnames: []string{"api"}}}}
	w.spec.Peers = []Peer{peer, {w.spec.Node, w.spec.Address}}
	contains(t, describe(w.plan()), "peers.cp1:  -> (known after apply) cp1 api")
	w.spec.Peers[0].Address = netip.MustParseAddr("10.77.0.12")
	w.apply()
	ours := agent.Block("10.77.0.11 one.rack.invalid one n1", "10.77.0.12 cp1 api")
	w.holds("/etc/hosts", ours+"10.0.0.9 theirs\n")
	contains(t, w.Read(cloudInitDir+"/99-strake.cfg"), "preserve_hostname: true")
	if got := w.Sh("hostname; hostname --fqdn"); got != "one\none.rack.invalid\n" {
		t.Errorf("the host's names are %q", got)
	}

	w.Sh("hostname other; printf '# BEGIN strake\n10.0.0.9 theirs\n' >/etc/hosts")
	w.repair("the running host name differs", "Strake's lines in /etc/hosts were changed")
	w.holds("/etc/hosts", ours+"10.0.0.9 theirs\n")

	// A node's new name finds the records of its old one.
	w.spec.Node.Name, w.spec.Peers = "n2", nil
	lacks(t, describe(w.plan()), "delete", "create")
}

func TestTimeZone(t *testing.T) {
	w := newMachine(t)
	w.installed("tzdata")
	w.Write("/usr/share/zoneinfo/Europe/Madrid", "")
	w.Sh("ln -sf /usr/share/zoneinfo/Etc/UTC /etc/localtime; echo Etc/UTC >/etc/timezone")
	w.spec.Node.TimeZone = "Europe/Atlantis"
	w.fails("Europe/Atlantis, which the host does not have")
	w.spec.Node.TimeZone = "Europe/Madrid"
	w.apply()
	w.holds("/etc/timezone", "Europe/Madrid\n")
	w.Sh("ln -sf /elsewhere /etc/localtime")
	w.repair("/etc/localtime was changed on the host")
	w.spec.Node.TimeZone = ""
	w.repair("delete timezone/n1")
	w.holds("/etc/timezone", "Etc/UTC\n")
}

func TestUsers(t *testing.T) {
	w := newMachine(t)
	const public = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA "
	key := public + strings.ReplaceAll(awkward, "\n", " ")
	w.Sh(`useradd -m old; groupadd new; mkdir /home/old/.ssh; echo theirs >/home/old/.ssh/authorized_keys; chown -R old /home/old`)
	w.spec.Node.Users = map[string]v1.User{"old": {PublicKeys: []string{key + "\n"}}, "new": {PublicKeys: []string{key}}}
	w.repair("new:  -> SHA256:")
	w.holds("/home/old/.ssh/authorized_keys", agent.Block(key)+"theirs\n")
	if got := w.Sh("stat -c '%a %U %G' /home/new/.ssh{,/authorized_keys}"); got != "700 new new\n600 new new\n" {
		t.Errorf("the new account's files are %q", got)
	}

	w.Sh("echo root only >/etc/private; chmod 600 /etc/private; ln -sf /etc/private /home/new/.ssh/authorized_keys")
	contains(t, describe(w.plan()), "lines in /home/new/.ssh/authorized_keys were changed")
	w.fails("permission denied")
	w.holds("/etc/private", "root only\n")
	w.Sh("rm /home/new/.ssh/authorized_keys")

	delete(w.spec.Node.Users, "old")
	w.apply()
	w.holds("/home/old/.ssh/authorized_keys", "theirs\n")
	w.spec.Node.Users = nil
	w.repair("delete users/n1")
	w.holds("/home/new/.ssh/authorized_keys", "")
	w.gone("/ran")
}
