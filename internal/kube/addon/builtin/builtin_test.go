package builtin_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

const token = "a token: with \"quotes\"\nand a line"

// fixture is an API server with no nodes, so the add-ons are applied and not waited for.
type fixture struct {
	t      *testing.T
	client *kube.Client
	file   *config.Cluster
}

func (f fixture) survey() builtin.Survey {
	f.t.Helper()
	survey, err := builtin.Read(f.t.Context(), f.client, f.file)
	testenv.Must(f.t, err)
	return survey
}

func (f fixture) plan() *engine.Plan {
	f.t.Helper()
	profile, err := bundle.Describe(f.file)
	testenv.Must(f.t, err)
	own, err := builtin.Addons(builtin.Settings{File: f.file, Images: profile.ImagesByName(), Survey: f.survey(), NoPodNetwork: true, Late: func() builtin.Late {
		return builtin.Late{ID: "0123abcd", Spare: []netip.Addr{netip.MustParseAddr("192.0.2.9")}, Cloud: builtin.Cloud{
			Region: "north", Network: "vpc-1", Subnet: "subnet-1", LoadBalancerPlan: "small", Credentials: map[string]string{"token": token},
		}}
	}})
	testenv.Must(f.t, err)
	set, err := addon.Load(f.file, f.t.TempDir())
	testenv.Must(f.t, err)
	testenv.Must(f.t, set.Add(own, ""))
	seen, err := set.Observe(f.t.Context(), f.client.Config)
	testenv.Must(f.t, err)
	resources, err := set.Resources(seen, addon.Options{Connect: func(context.Context) (*rest.Config, error) { return f.client.Config, nil }})
	testenv.Must(f.t, err)
	plan, err := engine.NewPlan("demo", resources, engine.Addons)
	testenv.Must(f.t, err)
	return plan
}

func (f fixture) apply(changes int) {
	f.t.Helper()
	plan := f.plan()
	if text := fmt.Sprint(plan.Changes); len(plan.Changes) != changes || strings.Contains(text, "quotes") || strings.Contains(text, "<no value>") {
		f.t.Fatalf("want %d changes that show no secret, got %s", changes, text)
	}
	result, err := plan.Apply(f.t.Context(), state.Memory(), f, nil)
	testenv.Must(f.t, err)
	testenv.Must(f.t, result.Err())
	if again := f.plan(); !again.Empty() {
		f.t.Fatalf("the next plan has %v", again.Changes)
	}
}

func (fixture) Began(*engine.Step)         {}
func (fixture) Noted(*engine.Step, string) {}
func (fixture) Ended(*engine.Step, error)  {}

func TestARealAPIServerAcceptsEachProvidersAddons(t *testing.T) {
	client, err := kube.ConnectTo(cplane.Start(t).Config)
	testenv.Must(t, err)
	for class, provider := range map[string]v1.Provider{"local-path": {Local: &v1.Local{}}, "gp3": {EC2: &v1.EC2{}}, "maxiops": {UpCloud: &v1.UpCloud{}}} {
		t.Run(class, func(t *testing.T) {
			ctx, file := t.Context(), &config.Cluster{}
			file.Name, file.Provider, file.Kubernetes.Version, file.Bundle.From = "demo", provider, release.Newest().Patch, v1.FromUpstream
			f := fixture{t, client, file}
			f.apply(3)
			made, err := client.StorageV1().StorageClasses().Get(ctx, class, metav1.GetOptions{})
			testenv.Must(t, err)
			encrypted := made.Parameters["encrypted"] == "true" || made.Parameters["encryption"] == "data-at-rest"
			if made.Annotations[isDefault] != "true" || encrypted != file.OnCloud() {
				t.Errorf("the class is %+v", made)
			}
			if survey := f.survey(); len(survey.Theirs) > 0 || survey.DefaultClass != "" {
				t.Errorf("Strake's own are taken for the user's: %v %q", survey.Theirs, survey.DefaultClass)
			}
			f.keepsCredentialsOnControlPlanes()
			f.givesWayToADefaultClass(class)
			file.Builtins = map[config.Builtin]bool{}
			f.apply(3)
		})
	}
}

func TestAClassOfTheUsersKeepsTheDriverThatItNeeds(t *testing.T) {
	path, file := filepath.Join(t.TempDir(), "class.yaml"), &config.Cluster{}
	testenv.Must(t, os.WriteFile(path, []byte(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: ebs.csi.aws.com,
		metadata: {name: gp3, annotations: {`+isDefault+`: "true"}}}`), 0o600))
	file.Provider.EC2, file.Addons = &v1.EC2{}, map[string]v1.Addon{"classes": {Manifests: []string{path}}}
	set, err := addon.Load(file, t.TempDir())
	testenv.Must(t, err)
	survey := builtin.Survey{}.With(file, set)
	own, err := builtin.Addons(builtin.Settings{File: file, Survey: survey, Late: func() builtin.Late { return builtin.Late{} }})
	testenv.Must(t, err)
	text, err := own["strake-storage"].Manifest(false)
	if err != nil || len(survey.Theirs) > 0 || !survey.NeedsDriver || !strings.Contains(text, "kind: CSIDriver") || strings.Contains(text, "kind: StorageClass") {
		t.Errorf("with %+v, want the driver and no class: %v\n%s", survey, err, text)
	}
}

const isDefault = "storageclass.kubernetes.io/is-default-class"

func (f fixture) keepsCredentialsOnControlPlanes() {
	daemons, err := f.client.AppsV1().DaemonSets(builtin.Namespace).List(f.t.Context(), metav1.ListOptions{})
	testenv.Must(f.t, err)
	for _, daemon := range daemons.Items {
		pod := daemon.Spec.Template.Spec
		if len(pod.NodeSelector) == 0 && strings.Contains(pod.String(), "SecretKeyRef:&") {
			f.t.Errorf("%s takes a Secret to every node", daemon.Name)
		}
	}
	if got := string(f.survey().Secrets[config.Storage]["token"]); f.file.Provider.UpCloud != nil && got != token {
		f.t.Errorf("the driver's token is %q", got)
	}
}

func (f fixture) givesWayToADefaultClass(own string) {
	ctx, classes := f.t.Context(), f.client.StorageV1().StorageClasses()
	_, err := classes.Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "theirs", Annotations: map[string]string{isDefault: "true"}}, Provisioner: "example.com/nfs",
	}, metav1.CreateOptions{})
	testenv.Must(f.t, err)
	f.apply(1)
	if class, err := classes.Get(ctx, own, metav1.GetOptions{}); err != nil || class.Annotations[isDefault] != "false" {
		f.t.Errorf("beside the user's default, the class is %+v: %v", class, err)
	}
	testenv.Must(f.t, classes.Delete(ctx, "theirs", metav1.DeleteOptions{}))
}
