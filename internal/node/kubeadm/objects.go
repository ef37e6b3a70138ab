package kubeadm

import (
	"context"
	"errors"
	"slices"
	"strings"

	kubeobject "github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// Objects are what kubeadm puts into a new cluster.
type Objects struct {
	All []kubeobject.Object
	// Unpatched are the same without the file's own folder of patches. They are nil if it names none.
	Unpatched []kubeobject.Object
}

// Objects asks this control plane's kubeadm for them, in a dry run that changes nothing. ca is the cluster's, in PEM.
func (m Machine) Objects(ctx context.Context, ca []byte) (objects Objects, err error) {
	skipped := append(localPhases(), "wait-control-plane", "upload-certs", "mark-control-plane", "show-join-command")
	document := merge(m.initDocument(m.Node), object{"skipPhases": list(skipped)})
	run := func(patches any) ([]kubeobject.Object, error) {
		printed, err := agent.DryRun.Call(ctx, m.Caller, agent.DryRunRequest{
			Setup: m.setup(), Kubeconfig: nobodysConfig(ca),
			Config: render(merge(document, object{"patches": patches}), m.cluster, m.kubelet, m.kubeProxy),
		})
		if err != nil {
			return nil, err
		}
		return createdIn(printed)
	}
	switch lookup[string](document, "patches", "directory") {
	case agent.PatchesDir:
		objects.All, err = run(object{"directory": agent.DryRunPatchesDir})
	case "":
		objects.All, err = run(nil)
	default:
		if objects.All, err = run(document["patches"]); err == nil {
			objects.Unpatched, err = run(nil)
		}
	}
	return objects, err
}

// nobodysConfig has the server and the CA that cluster-info is made from. Its login fails before a request is sent, so the
// dry run sees an empty cluster.
func nobodysConfig(ca []byte) string {
	const name = "nobody"
	named := func(key string, value object) []any { return []any{object{"name": name, key: value}} }
	return render(object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"clusters": named("cluster", object{"server": "https://" + Endpoint, "certificate-authority-data": append(slices.Clip(ca), '\n')}),
		"users":    named("user", object{"exec": object{"apiVersion": "client.authentication.k8s.io/v1", "command": "false", "interactiveMode": "Never"}}),
		"contexts": named("context", object{"cluster": name, "user": name}),
	})
}

// createdIn returns the objects that a dry run has printed, but for the Secret of its token.
func createdIn(printed string) ([]kubeobject.Object, error) {
	var objects []kubeobject.Object
	actions := strings.Split(printed, "\n[dryrun] Would perform action ")
	for _, action := range actions[1:] {
		_, text, attached := strings.Cut(action, "\n[dryrun] Attached object:\n")
		if !attached || !strings.HasPrefix(action, "CREATE ") {
			continue
		}
		// An empty line ends the object. Those within a value are followed by an indented one.
		lines := strings.SplitAfter(text, "\n")
		for i := 1; i < len(lines); i++ {
			if lines[i-1] == "\n" && lines[i] != "\n" && !strings.HasPrefix(lines[i], " ") {
				lines = lines[:i]
			}
		}
		found, err := kubeobject.Rendered("kubeadm's dry run", strings.Join(lines, ""))
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	if len(objects) == 0 {
		return nil, errors.New("kubeadm's dry run printed no object")
	}
	return slices.DeleteFunc(objects, func(o kubeobject.Object) bool { return o.GetKind() == "Secret" }), nil
}

// IssueSuperuser has this control plane make a kubeconfig that needs no binding, and is valid for a few minutes.
func (m Machine) IssueSuperuser(ctx context.Context) ([]byte, error) {
	return agent.IssueSuperuser.Call(ctx, m.Caller, m.configured())
}
