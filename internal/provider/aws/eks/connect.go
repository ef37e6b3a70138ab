package eks

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/pkg/apis/clientauthentication/v1beta1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// tokenLife is a minute less than EKS allows.
const tokenLife = 14 * time.Minute

// token returns one for a cluster: a signed request that EKS sends to STS to learn who holds it.
func token(ctx context.Context, client *sts.Client, cluster string) (string, error) {
	request, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
		sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
			smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))))
	if err != nil {
		return "", err
	}
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), nil
}

func execCredential(ctx context.Context, request provider.TokenRequest) ([]byte, error) {
	cfg, err := aws.Load(ctx, aws.Options{Region: request.Region, Profile: request.Profile, Role: request.Role})
	if err != nil {
		return nil, err
	}
	expires := time.Now().Add(tokenLife)
	text, err := token(ctx, sts.NewFromConfig(cfg), request.Cluster)
	if err != nil {
		return nil, err
	}
	if credentials, err := cfg.Credentials.Retrieve(ctx); err == nil && credentials.CanExpire && credentials.Expires.Before(expires) {
		expires = credentials.Expires
	}
	return json.Marshal(v1beta1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: v1beta1.SchemeGroupVersion.String(), Kind: "ExecCredential"},
		Status:   &v1beta1.ExecCredentialStatus{Token: text, ExpirationTimestamp: &metav1.Time{Time: expires}},
	})
}

// signed gives each request a new token, which takes no call, so that none runs out in a long apply.
type signed struct {
	next    http.RoundTripper
	sts     *sts.Client
	cluster string
}

func (s signed) RoundTrip(request *http.Request) (*http.Response, error) {
	text, err := token(request.Context(), s.sts, s.cluster)
	if err != nil {
		return nil, err
	}
	request = utilnet.CloneRequest(request)
	request.Header.Set("Authorization", "Bearer "+text)
	return s.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go close idle connections.
func (s signed) WrappedRoundTripper() http.RoundTripper { return s.next }

// server returns where the API is, and its CA.
func (c *cloud) server() (string, []byte, error) {
	live := c.live.Load()
	if live == nil || sdk.ToString(live.Endpoint) == "" || live.CertificateAuthority == nil {
		return "", nil, provider.ErrNotServing
	}
	ca, err := base64.StdEncoding.DecodeString(sdk.ToString(live.CertificateAuthority.Data))
	if err != nil {
		return "", nil, fmt.Errorf("read the CA that EKS gives for the cluster: %w", err)
	}
	return *live.Endpoint, ca, nil
}

// Connect implements provider.Managed.
func (c *cloud) Connect(context.Context) (*rest.Config, error) {
	server, ca, err := c.server()
	if err != nil {
		return nil, err
	}
	client := sts.NewFromConfig(c.admin)
	config := &rest.Config{
		Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return signed{next, client, c.Name} },
	}
	if c.eks.Proxy != "" {
		proxy, _ := url.Parse(c.eks.Proxy) // It has been checked.
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, nil
}

// kube returns a client if the API is ready now.
func (c *cloud) kube(ctx context.Context) (*kube.Client, error) {
	config, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := kube.ConnectTo(config)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func (c *cloud) awaitKube(ctx context.Context, step *engine.Step) (client *kube.Client, err error) {
	err = c.await(ctx, step, min(consistencyTimeout, c.session.Patience), func(ctx context.Context) error {
		if client, err = c.kube(ctx); err != nil {
			return notYet("the cluster's API does not answer: %w", err)
		}
		return nil
	})
	return client, err
}

// Kubeconfig implements provider.Managed.
func (c *cloud) Kubeconfig(_ context.Context, as provider.Identity) ([]byte, error) {
	if as.Role != "" && !roleForm.MatchString(as.Role) {
		return nil, errors.New("--role takes " + roleForm.what)
	}
	server, ca, err := c.server()
	if err != nil {
		return nil, err
	}
	exec := &clientcmdapi.ExecConfig{
		APIVersion: v1beta1.SchemeGroupVersion.String(), Command: "strake", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Args:        []string{"token", "--cluster", c.Name, "--region", c.eks.Region},
		InstallHint: "This kubeconfig gets its tokens from strake, which has to be on PATH.",
	}
	if profile := cmp.Or(as.Profile, c.eks.Profile); profile != "" {
		exec.Args = append(exec.Args, "--profile", profile)
	}
	if role := cmp.Or(as.Role, c.eks.CreationRole); role != "" {
		exec.Args = append(exec.Args, "--role", role)
	}
	if c.eks.Proxy != "" {
		exec.Env = []clientcmdapi.ExecEnvVar{{Name: "HTTPS_PROXY", Value: c.eks.Proxy}}
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: server, CertificateAuthorityData: ca, ProxyURL: c.eks.Proxy}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: {Exec: exec}},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	})
}
