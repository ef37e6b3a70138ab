package drift

import (
	"context"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// restartMark is an annotation that an object gets with its repair, and loses once the pods that use it have been
// restarted. So a run that is killed in between leaves something for the next plan to find.
const restartMark = "strake.dev/restart-pending"

func awaitsRestart(o *unstructured.Unstructured) bool {
	return o != nil && o.GetAnnotations()[restartMark] != ""
}

// needsRestart reports whether running pods would miss a repair. kube-proxy reads its configuration only as it starts, and
// the pods' tokens have ended with their account.
func needsRestart(live, next *unstructured.Unstructured) bool {
	switch kind := next.GetKind(); {
	case PartOf(object.RefOf(next)) == "" || kind != "ConfigMap" && kind != "ServiceAccount":
		return false
	case live == nil:
		return true
	default:
		return awaitsRestart(live) || !reflect.DeepEqual(live.Object["data"], next.Object["data"])
	}
}

// mustRecreate reports whether the server would refuse to change live to next.
func mustRecreate(live, next *unstructured.Unstructured) bool {
	have, want := child(live.Object, "spec"), child(next.Object, "spec")
	return live.Object["immutable"] == true || !reflect.DeepEqual(live.Object["roleRef"], next.Object["roleRef"]) ||
		have["clusterIP"] != want["clusterIP"] || isWorkload(live) && !reflect.DeepEqual(have["selector"], want["selector"])
}

// Repair brings some of the wanted objects back, and restarts the pods that would miss that. It waits for no pod.
func Repair(ctx context.Context, c *kube.Client, w Wanted, which func(object.Ref) bool) error {
	objects, err := w.objects(ctx, c)
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return !which(object.RefOf(o)) })
	marked := make([]bool, len(objects))
	// The pods of a workload need their account and their configuration.
	for _, workloads := range []bool{false, true} {
		err := object.Each(objects, func(i int, wanted *unstructured.Unstructured) (err error) {
			if isWorkload(wanted) == workloads {
				marked[i], err = w.write(ctx, c, wanted)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return object.Each(objects, func(i int, o *unstructured.Unstructured) error {
		if !marked[i] {
			return nil
		}
		return restartUsers(ctx, c, o)
	})
}

// write reports whether it has left the object with the restartMark.
func (w Wanted) write(ctx context.Context, c *kube.Client, wanted *unstructured.Unstructured) (marked bool, err error) {
	err = c.EditObject(ctx, wanted, func(live *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
		next := w.merge(wanted, live)
		if marked = needsRestart(live, next); marked {
			object.Mark(next, nil, map[string]string{restartMark: "true"})
		}
		if live != nil && len(differences(wanted, live, next)) == 0 {
			return nil, false
		}
		return next, live != nil && mustRecreate(live, next)
	})
	return marked, err
}

func restartUsers(ctx context.Context, c *kube.Client, o *unstructured.Unstructured) error {
	if err := Restart(ctx, c, PartOf(object.RefOf(o))); err != nil {
		return err
	}
	return c.EditObject(ctx, o, func(live *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
		if live != nil {
			unstructured.RemoveNestedField(live.Object, "metadata", "annotations", restartMark)
		}
		return live, false
	})
}

// Restart replaces the pods of a part, if it is installed.
func Restart(ctx context.Context, c *kube.Client, part Part) error {
	return c.RestartWorkload(ctx, part.workload())
}

// Await waits until parts have rolled out. Other pods of kube-system may be waiting for repairs of their own.
func Await(ctx context.Context, c *kube.Client, step *engine.Step, parts []Part, timeout time.Duration) error {
	client, err := object.Connect(ctx, c.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	var workloads []object.Object
	for _, part := range parts {
		workloads = append(workloads, object.Object{Unstructured: part.workload()})
	}
	return object.Writer{Client: client, Timeout: timeout, Note: step.Note}.Await(ctx, workloads)
}
