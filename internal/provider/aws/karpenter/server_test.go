package karpenter

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// realServer is a real API server that has the CRDs.
type realServer struct{ client rest.Interface }

func startRealServer(t *testing.T) realServer {
	t.Helper()
	plane := cplane.Start(t)
	j := realServer{plane.Client.Discovery().RESTClient()}
	for _, crd := range CRDs() {
		testenv.Must(t, j.post(t.Context(), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd, j.client.Post()))
	}
	for _, o := range objectsIn(t, validClass+"---\n"+validPool) {
		plane.APIServer.Await(t, func(ctx context.Context) error { return j.try(ctx, o) })
	}
	return j
}

func (realServer) post(ctx context.Context, path string, o map[string]any, request *rest.Request) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return request.AbsPath(path).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
}

// try is kubectl create --dry-run=server.
func (j realServer) try(ctx context.Context, o map[string]any) error {
	path := "/apis/karpenter.k8s.aws/v1/ec2nodeclasses"
	if o["kind"] == NodePoolKind {
		path = "/apis/karpenter.sh/v1/nodepools"
	}
	return j.post(ctx, path, o, j.client.Post().Param("dryRun", "All").Param("fieldValidation", "Strict"))
}

// agree returns whether both accept a file, and fails unless they agree on that and on which fields are wrong.
func (j realServer) agree(t *testing.T, text string) bool {
	t.Helper()
	found := diagnose(t, text)
	var refusal error
	for _, o := range objectsIn(t, text) {
		err := j.try(t.Context(), o)
		if err == nil {
			continue
		}
		refusal = err
		if !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			t.Fatalf("the server gave no verdict: %v", err)
		}
		if details := err.(apierrors.APIStatus).Status().Details; details != nil {
			for _, cause := range details.Causes {
				if path := locate(o, strings.TrimPrefix(cause.Field, ".")); len(path) > 1 && !blames(CheckObject(o), path) {
					t.Errorf("only the server says of\n%s\n%v", text, cause)
				}
			}
		}
	}
	if (refusal == nil) != (found == nil) {
		t.Errorf("of\n%s\nthe server says: %v\nand Strake: %v", text, refusal, found)
	}
	return refusal == nil
}

func blames(mistakes []Mistake, path []string) bool {
	for _, m := range mistakes {
		if strings.HasPrefix(strings.Join(m.Path, "\n"), strings.Join(path, "\n")) {
			return true
		}
	}
	return false
}

func TestAgreesWithARealAPIServer(t *testing.T) {
	j := startRealServer(t)
	t.Run("Karpenter's examples", func(t *testing.T) {
		paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "data/karpenter"), "*.yaml"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no examples: %v", err)
		}
		accepted := 0
		for _, path := range paths {
			text := read(t, path)
			if !IsManifests([]byte(text)) {
				t.Errorf("%s is taken for a cluster file", path)
			}
			if j.agree(t, text) {
				accepted++
			} else {
				t.Log(Validate(filepath.Base(path), []byte(text)))
			}
		}
		t.Logf("both accept %d of %d", accepted, len(paths))
	})
	t.Run("broken", func(t *testing.T) {
		for _, b := range allBroken() {
			if j.agree(t, b.text) {
				t.Errorf("%s is not broken", b.name)
			}
		}
		t.Logf("both refuse %d", len(allBroken()))
	})
	t.Run("odd but valid", func(t *testing.T) {
		for _, text := range []string{
			read(t, "testdata/every-field.yaml"),
			with(validClass, "", "metadata: {generateName: a-, namespace: b, creationTimestamp: null}").text,
			with(validClass, "", "status: {instanceProfile: 1}").text,
			with(validClass, "", "  kubelet:", "  metadataOptions: {httpTokens: null}", "  ipPrefixCount: 1.0").text,
			with(validClass, "", "  subnetSelectorTerms: [{id: subnet-1, tags: {a: b}}, {tags: {a: b}}]").text,
		} {
			if !j.agree(t, text) {
				t.Errorf("both refuse\n%s", text)
			}
		}
	})
	t.Run("each value replaced", j.agreeOnMutations)
}

func (j realServer) agreeOnMutations(t *testing.T) {
	verdicts := map[bool]int{}
	for _, o := range objectsIn(t, read(t, "testdata/every-field.yaml")) {
		walk(o["spec"], []string{"spec"}, func(path []string) {
			for _, other := range []any{nil, "", int64(-1), true, []any{nil}, map[string]any{"a": "b"}} {
				changed := runtime.DeepCopyJSON(o)
				if parent, ok := value(changed, path[:len(path)-1]...).(map[string]any); ok {
					parent[path[len(path)-1]] = other
					text, err := Render([]map[string]any{changed})
					testenv.Must(t, err)
					verdicts[j.agree(t, string(text))]++
				}
			}
		})
	}
	t.Logf("both accept %d and refuse %d", verdicts[true], verdicts[false])
}
