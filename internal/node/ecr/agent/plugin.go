// Package agent is the kubelet's credential provider for ECR. It trades the instance's role for a registry's password.
package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
)

const (
	// PluginName is that of the link by which the kubelet starts strake-node.
	PluginName = "ecr-credential-provider"
	// APIVersion is that of the kubelet's request and of the answer.
	APIVersion = "credentialprovider.kubelet.k8s.io/v1"
)

// Run answers the one request on stdin.
func Run(ctx context.Context, _ []string) error {
	// The kubelet waits a minute, and would then report only that it has killed the plugin.
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	return newClient(imds.Options{}, http.DefaultClient).answer(ctx, os.Stdin, os.Stdout)
}

func newClient(metadata imds.Options, api *http.Client) client {
	return client{api: api, role: InstanceRole(metadata)}
}

// InstanceRole gets the credentials of this machine's role.
func InstanceRole(metadata imds.Options) aws.CredentialsProvider {
	// Through a proxy, the metadata service would be the proxy's own.
	metadata.HTTPClient = &http.Client{Transport: &http.Transport{}, Timeout: 5 * time.Second}
	return ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.New(metadata) })
}

type login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

type response struct {
	APIVersion    string           `json:"apiVersion"`
	Kind          string           `json:"kind"`
	CacheKeyType  string           `json:"cacheKeyType"`
	CacheDuration string           `json:"cacheDuration"`
	Auth          map[string]login `json:"auth"`
}

func (c client) answer(ctx context.Context, in io.Reader, out io.Writer) error {
	var request struct{ APIVersion, Image string }
	if err := json.NewDecoder(in).Decode(&request); err != nil {
		return fmt.Errorf("read the kubelet's request: %w", err)
	}
	if request.APIVersion != APIVersion {
		return fmt.Errorf("the kubelet's request is of %q, and not of %s", request.APIVersion, APIVersion)
	}
	registry, _, _ := strings.Cut(request.Image, "/")
	host, region, ok := apiOf(registry)
	if !ok {
		return fmt.Errorf("%q is not a private registry of ECR's", registry)
	}
	granted, expires, err := c.login(ctx, host, region)
	if err != nil {
		return fmt.Errorf("log in to %s: %w", registry, err)
	}
	// Half of its life leaves a pull that starts late the time to finish.
	keep := max(time.Until(expires)/2, 0).Truncate(time.Second)
	return json.NewEncoder(out).Encode(response{
		APIVersion: APIVersion, Kind: "CredentialProviderResponse", CacheKeyType: "Registry", CacheDuration: keep.String(),
		Auth: map[string]login{registry: granted},
	})
}

// apiOf returns the host and region of the API that hands out a registry's passwords.
func apiOf(registry string) (host, region string, ok bool) {
	// It is compiled here, since every start of strake-node would pay for a variable.
	parts := regexp.MustCompile(`^\d{12}\.(dkr\.ecr|dkr\.ecr-fips|dkr-ecr)\.([a-z0-9-]+)\.([a-z.]+)$`).FindStringSubmatch(registry)
	if parts == nil {
		return "", "", false
	}
	switch region = parts[2]; parts[1] + " " + parts[3] {
	case "dkr.ecr amazonaws.com", "dkr.ecr amazonaws.com.cn":
		return "api.ecr." + region + "." + parts[3], region, true
	case "dkr.ecr-fips amazonaws.com":
		return "ecr-fips." + region + ".amazonaws.com", region, true
	case "dkr-ecr on.aws":
		return "ecr." + region + ".api.aws", region, true
	}
	return "", "", false
}
