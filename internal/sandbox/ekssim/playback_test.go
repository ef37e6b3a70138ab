package ekssim

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/clusters"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// becomes waits until a value prints as wanted.
func (w *fixture) becomes(want string, value func() any) {
	w.Helper()
	testenv.Must(w, wait.Until(w.Context(), 3*time.Minute, wait.Interval, func(context.Context) error {
		if got := fmt.Sprint(value()); got != want {
			return fmt.Errorf("got %s, want %s", got, want)
		}
		return nil
	}))
}

// client has a token that was signed for a cluster's name at a time.
func (w *fixture) client(keys aws.CredentialsProvider, name string, signed time.Time) kubernetes.Interface {
	const empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	call := must(http.NewRequestWithContext(w.Context(), http.MethodGet, w.box.URL+"/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60", nil))
	call.Header.Set("X-K8s-Aws-Id", name)
	address, _, err := signer.NewSigner().PresignHTTP(w.Context(), must(keys.Retrieve(w.Context())), call, empty, "sts", home, signed)
	testenv.Must(w, err)
	c := w.cluster()
	return must(kubernetes.NewForConfig(&rest.Config{
		Host: *c.Endpoint, QPS: -1, BearerToken: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(address)),
		TLSClientConfig: rest.TLSClientConfig{CAData: must(base64.StdEncoding.DecodeString(*c.CertificateAuthority.Data))},
	}))
}

func TestARealAPIServerStandsBehindTheEndpoint(t *testing.T) {
	testenv.Program(t, "etcd")
	testenv.Program(t, "kube-apiserver")
	servers := clusters.New(context.WithoutCancel(t.Context()), nil, "", func(err error) { t.Error(err) })
	t.Cleanup(func() { testenv.Must(t, servers.Close()) })
	w, ctx := newWorld(t, sandbox.Options{Clusters: servers}), t.Context()
	in := w.clusterInput()
	in.AccessConfig.AuthenticationMode = types.AuthenticationModeApiAndConfigMap
	must(w.eks.CreateCluster(ctx, in))
	w.becomes("ACTIVE", func() any { return w.cluster().Status })
	admin := w.client(w.config.Credentials, "demo", time.Now())
	reading := func(client kubernetes.Interface, namespace string) func() any {
		return func() any {
			_, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
			return fmt.Sprint(err == nil, apierrors.ReasonForError(err))
		}
	}
	w.is("true", reading(admin, "")())
	w.is("falseUnauthorized", reading(w.client(w.config.Credentials, "other", time.Now()), "")())
	w.is("falseUnauthorized", reading(w.client(w.config.Credentials, "demo", time.Now().Add(-16*time.Minute)), "")())

	viewer := w.role("viewer", `{"AWS": "`+awssim.UserARN+`"}`)
	assumed := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(w.config), viewer)
	w.is("falseUnauthorized", reading(w.client(assumed, "demo", time.Now()), "default")())
	must(w.eks.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{ClusterName: w.name, PrincipalArn: &viewer}))
	must(w.eks.AssociateAccessPolicy(ctx, &eks.AssociateAccessPolicyInput{
		ClusterName: w.name, PrincipalArn: &viewer, PolicyArn: new(policyPrefix + "AmazonEKSViewPolicy"),
		AccessScope: &types.AccessScope{Type: "namespace", Namespaces: []string{"default"}},
	}))
	client := w.client(assumed, "demo", time.Now())
	w.becomes("true", reading(client, "default"))
	w.is("falseForbidden", reading(client, "kube-system")())

	nodes := func() any {
		var all []string
		for _, n := range must(admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items {
			all = append(all, fmt.Sprint(n.Labels["pool"], "/", len(n.Spec.Taints), "/", n.Status.NodeInfo.KubeletVersion[:5]))
		}
		slices.Sort(all)
		return all
	}
	labels := map[string]string{"app": "web"}
	must(admin.AppsV1().Deployments("default").Create(ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web.invalid/web"}}},
		}},
	}, metav1.CreateOptions{}))
	userData := base64.StdEncoding.EncodeToString([]byte("demo --node-labels=pool=own --register-with-taints=a=b:NoSchedule"))
	must(autoscaling.NewFromConfig(w.config).CreateAutoScalingGroup(ctx, w.ownGroupInput(w.template(userData))))
	managed := w.groupInput("a")
	managed.Labels = map[string]string{"pool": "managed"}
	must(w.eks.CreateNodegroup(ctx, managed))
	w.becomes("[managed/0/v1.33 managed/0/v1.33 own/1/v1.33 own/1/v1.33]", nodes)
	w.becomes("1", func() any {
		return must(admin.AppsV1().Deployments("default").Get(ctx, "web", metav1.GetOptions{})).Status.AvailableReplicas
	})

	// The role's entry goes with its last managed group, and its row in aws-auth keeps the other nodes in.
	w.becomes("<nil>", func() any {
		_, err := admin.CoreV1().ConfigMaps("kube-system").Get(ctx, "aws-auth", metav1.GetOptions{})
		return err
	})
	must(w.eks.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: w.name, NodegroupName: new("a")}))
	w.becomes("[own/1/v1.33 own/1/v1.33]", nodes)
	testenv.Must(t, admin.CoreV1().ConfigMaps("kube-system").Delete(ctx, "aws-auth", metav1.DeleteOptions{}))
	w.becomes("[]", nodes)
}
