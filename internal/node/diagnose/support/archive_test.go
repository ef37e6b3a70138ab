package support_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/diagnose/support"
	"github.com/strake-k8s/strake/internal/node/diagnose/support/supporttest"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/testenv"
)

func written(t *testing.T, a *support.Archive) supporttest.Files {
	t.Helper()
	var out bytes.Buffer
	testenv.Must(t, a.Write(&out))
	if !support.IsArchive(bytes.NewReader(out.Bytes())) {
		t.Error("the archive is not recognized")
	}
	files := supporttest.Read(t, &out)
	for name, content := range files {
		if strings.HasSuffix(name, ".json") && !json.Valid([]byte(content)) {
			t.Errorf("%s is not JSON: %s", name, content)
		}
	}
	return files
}

const manifest = `
metadata:
  name: etcd
  annotations: {note: in-annotation, kubectl.kubernetes.io/last-applied-configuration: in-last-applied}
spec:
  containers:
    - image: registry.k8s.io/etcd:3.7.3-0
      command: [etcd, --initial-cluster=demo-1=https://10.0.0.1:2380, --extra=in-flag-value, --password, "4711", -pin-short-flag]
      args: [sh, -c, "login 'in a quotation'"]
      env: [{name: GREETING, value: in-env-value}]
      livenessProbe: {httpGet: {httpHeaders: [{name: X-Key, value: in-header}]}}
      futureField: in-unknown-field
`

func TestWhatIsMaskedAnywhereIsInNoLog(t *testing.T) {
	file := &config.Cluster{Nodes: []config.Node{{Name: "demo-1"}}}
	file.Name = "demo"
	file.Addons = map[string]v1.Addon{"db": {Helm: &v1.Helm{
		Chart: "db", Repo: "https://me:inrepourl@charts.example.com", Values: v1.Object{"pin": 90210, "name": "swordfish"},
	}}}
	file.Defaults.Proxy.HTTP = "http://me:inproxyurl@proxy.example.com"
	file.Defaults.Registries = map[string]v1.Registry{"r.example.com": {Username: "ci", Password: "inregistry"}}
	file.Defaults.Services = map[string]v1.Service{"s": {
		Script: "export DB_PASSWORD=inscript\nsystemctl restart containerd\necho in-script-word | logger",
		Files:  map[string]v1.File{"/etc/s": {Content: new("user: me\ntoken: infile\n")}},
	}}
	planted := []string{
		"inrepourl", "90210", "swordfish", "inproxyurl", "inregistry", "inscript", "in-script-word", "infile",
		"in-annotation", "in-flag-value", "4711", "-pin-short-flag", "in a quotation", "in-env-value", "in-header", "in-unknown-field",
	}
	log := "containerd will restart\nDB_PASSWORD=another\n"
	var encoded []string
	for _, value := range planted {
		log += "saw " + value + " here\n"
		for _, before := range []string{"", "a", "ab"} {
			encoded = append(encoded, base64.StdEncoding.EncodeToString([]byte(before+value+"!\n")))
		}
	}
	a := support.New(file, &secret.Redactor{})
	a.AddNode("demo-1", []agent.File{
		{Name: "journal.log", Content: log + strings.Join(encoded, "\n")},
		{Name: "etcd.json", Content: manifest, Manifest: true},
		{Name: "broken.json", Content: "env: [in-broken-manifest", Manifest: true},
		{Name: "../../outside", Content: "in-bad-path"},
		{Name: "failed.txt", Problem: "cannot use in-env-value"},
	})
	files := written(t, a)
	files.Lack(t, append(planted, "in-last-applied", "in-broken-manifest", "in-bad-path", "another")...)
	files.Lack(t, encoded...)
	files.Have(t, "cluster.yaml", "name: demo", "charts.example.com", "username: ci", "/etc/s")
	files.Have(t, "nodes/demo-1/journal.log", "containerd will restart", "saw [redacted] here")
	files.Have(t, "nodes/demo-1/etcd.json", "etcd:3.7.3-0", "demo-1=https://10.0.0.1:2380", "--extra=[redacted]", "GREETING")
	files.Have(t, support.GapsFile, "broken.json: it is not a valid object", "outside: its name", "failed.txt: cannot use")
}

func TestCredentialsThatStrakeNeverSawAreScrubbed(t *testing.T) {
	const useful = `E0102 03:04:05.678901 kubelet.go:12] "RemoveStaleState: removing container" pod="kube-system/coredns-7d764666f9-x2kq5" ` +
		`path="/var/lib/kubelet/pods/0a1b2c3d-1111-2222-3333-4a5b6c7d8e9f/volumes" member=8e9e05c52164694d NodeHasSufficientPID ` +
		`id=3f786850e387550fdab836ed7e6dc881de23001b3f786850e387550fdab836ed automountServiceAccountToken=true`
	for line, leak := range map[string]string{
		"-----BEGIN EC PRIVATE KEY-----\nshort\n-----END EC PRIVATE KEY-----": "short",
		"jwt eyJhbGciOiJub25lIn0.e30.sig-nature":                              "nature",
		"join abcdef.0123456789abcdef":                                        "0123456789abcdef",
		"AGE-SECRET-KEY-1QQQQQQQQ":                                            "1QQQQ",
		"Authorization: Bearer plainwords":                                    "plainwords",
		`{"db_password":"two words"}`:                                         "words",
		`keyfile=x,password=inner`:                                            "inner",
		`msg="login password=\"escaped\""`:                                    "escaped",
		"redis://:inurl@cache":                                                "inurl",
		"using q7Xv2LpZ9sKd4RtB1mWc8Q==":                                      "9sKd4",
		"using 9b74c9897bac770ffc029102a200c5de":                              "9b74c98",
		"\x1b]0;title\a\u009b":                                                "\x1b",
	} {
		a := support.New(&config.Cluster{}, &secret.Redactor{})
		a.AddText("log", line+"\n"+useful)
		files := written(t, a)
		files.Lack(t, leak)
		files.Have(t, "log", useful)
	}
}

func TestTheAPIsPartHasNoLogOfAPodWithASecret(t *testing.T) {
	const pods = `{"metadata": {"continue": "more"}, "items": [
		{"metadata": {"name": "dns"}, "status": {"containerStatuses": [{"name": "c", "state": {"waiting": {}}, "lastState": {"terminated": {}}}]}},
		{"metadata": {"name": "db"}, "spec": {"containers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]}, "status": {"containerStatuses": [
			{"name": "c", "lastState": {"terminated": {"message": "its last words"}}}]}}
	]}`
	a := support.New(&config.Cluster{}, &secret.Redactor{})
	a.AddAPI(t.Context(), func(_ context.Context, uri string) (io.ReadCloser, error) {
		switch {
		case strings.Contains(uri, "/pods?"):
			return io.NopCloser(strings.NewReader(pods)), nil
		case strings.Contains(uri, "/log?"):
			return io.NopCloser(strings.NewReader("the log of " + uri)), nil
		}
		return nil, errors.New("forbidden")
	}, nil)
	files := written(t, a)
	files.Have(t, "api/kube-system/logs/dns/c.previous.log", "previous=true")
	files.Lack(t, "/db/log", "its last words")
	files.Have(t, support.GapsFile, "api/nodes.json: forbidden", "logs/db: the pod is given a Secret", "pods.json: only the first 1000")
}
