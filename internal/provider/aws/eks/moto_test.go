//go:build long

package eks

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// startMoto returns the URL of a moto. In front of it, the two listings that moto lacks come back empty, and a
// cluster's endpoint, which moto puts under amazonaws.com, leads nowhere. Instances require a token, as their launch
// templates say: moto's Auto Scaling does not pass that on.
func startMoto(t *testing.T) string {
	moto := testenv.Moto(t, append(os.Environ(), "MOTO_IAM_LOAD_MANAGED_POLICIES=true"))

	endpoint := regexp.MustCompile(`"endpoint": "[^"]+"`)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: moto}) },
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			body = endpoint.ReplaceAll(body, []byte(`"endpoint": "https://moto.invalid"`))
			body = bytes.ReplaceAll(body, []byte("<httpTokens>optional<"), []byte("<httpTokens>required<"))
			r.Body = io.NopCloser(bytes.NewReader(body))
			r.Header.Del("Content-Length")
			return err
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if last := path.Base(r.URL.Path); r.Method == http.MethodGet && (last == "addons" || last == "pod-identity-associations") {
			fmt.Fprint(w, "{}")
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

// moto has no add-ons, access entries, Pod Identity or upgrades, so the file does without those.
func TestAgainstMoto(t *testing.T) { examples(t, testAgainstMoto) }

func testAgainstMoto(t *testing.T, file string) {
	t.Parallel()
	address := startMoto(t)
	config := sdk.Config{Region: region, BaseEndpoint: &address, Credentials: credentials.NewStaticCredentialsProvider("moto", "moto", "")}
	file = regexp.MustCompile(`(?m)^    vpcCNI: .*\n`).ReplaceAllString(file, "")
	file = regexp.MustCompile(`policies: \{AmazonEKS.*`).ReplaceAllString(file, "groups: [developers]")
	if !strings.Contains(file, "serviceAccounts:") {
		file = with(file, "serviceAccounts:")
	}
	s := &fixture{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t, file: file}
	s.Env = []string{"AWS_ENDPOINT_URL=" + address, "AWS_ACCESS_KEY_ID=moto", "AWS_SECRET_ACCESS_KEY=moto-secret"}
	s.set("authentication: config-map", "addons:", "  vpc-cni: {enabled: false}", "  kube-proxy: {enabled: false}",
		"  coredns: {enabled: false}", "  aws-ebs-csi-driver: {enabled: false}")
	image := *got(ec2.NewFromConfig(config).DescribeImages(t.Context(), &ec2.DescribeImagesInput{}))(s).Images[0].ImageId
	s.edit("serviceAccounts:", "serviceAccounts:\n      kube-system/karpenter: {irsa: true}", "managed: false", "managed: false, ami: "+image)
	s.apply(infra)
	s.edit("managed: false", "managed: false, rootVolume: {iops: 4000}")
	s.apply(infra, "it gets a new version")

	// It cannot describe an update, so a change of a managed group is only planned.
	s.edit("count: 2", "count: 3")
	s.planned(infra, "update pool/system")
	s.Strake(0, "destroy --yes")

	// With no state, a plan would stop at anything that carries the cluster's tags.
	if plan := s.Strake(0, "plan"+infra).Stdout; strings.Contains(plan, "to update") {
		t.Errorf("something is left:\n%s", plan)
	}
	equal(t, "VPCs, beside the default one", len(got(ec2.NewFromConfig(config).DescribeVpcs(t.Context(), &ec2.DescribeVpcsInput{}))(s).Vpcs), 1)
	equal(t, "roles", len(got(iam.NewFromConfig(config).ListRoles(t.Context(), &iam.ListRolesInput{PathPrefix: new("/strake/")}))(s).Roles), 0)
}
