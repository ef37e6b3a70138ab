package agent

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/strake-k8s/strake/internal/testenv"
)

const registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"

// inProcess answers every request with a handler, whatever its host, and opens no connection.
type inProcess http.HandlerFunc

func (handle inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	handle(recorder, request)
	return recorder.Result(), nil
}

// ask runs the plugin on an instance with a role, or with none if that is "". Its metadata service is on loopback.
func ask(t *testing.T, role, image string, ecr inProcess) (string, error) {
	t.Helper()
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			fmt.Fprint(w, "session")
		case r.Header.Get("X-Aws-Ec2-Metadata-Token") != "session":
			w.WriteHeader(http.StatusUnauthorized)
		case role == "":
			w.WriteHeader(http.StatusNotFound)
		case strings.HasSuffix(r.URL.Path, "/"+role):
			fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "role-key", "SecretAccessKey": "role-secret", "Token": "role-token"}`)
		default:
			fmt.Fprint(w, role)
		}
	}))
	defer metadata.Close()
	var out strings.Builder
	c := newClient(imds.Options{Endpoint: metadata.URL, ClientEnableState: imds.ClientEnabled}, &http.Client{Transport: ecr})
	err := c.answer(t.Context(), strings.NewReader(fmt.Sprintf(`{"apiVersion": %q, "kind": "CredentialProviderRequest", "image": %q}`, APIVersion, image)), &out)
	return out.String(), err
}

func TestTheRoleIsTradedForARegistrysPassword(t *testing.T) {
	for registry, want := range map[string][2]string{
		registry: {"api.ecr.eu-west-1.amazonaws.com", "eu-west-1"},
		"123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn":  {"api.ecr.cn-north-1.amazonaws.com.cn", "cn-north-1"},
		"123456789012.dkr.ecr-fips.us-east-1.amazonaws.com": {"ecr-fips.us-east-1.amazonaws.com", "us-east-1"},
		"123456789012.dkr-ecr.us-east-1.on.aws":             {"ecr.us-east-1.api.aws", "us-east-1"},
	} {
		out, err := ask(t, "worker", registry+"/team/app:1", func(w http.ResponseWriter, r *http.Request) {
			signed := r.Header.Get("Authorization")
			if r.URL.String() != "https://"+want[0]+"/" || r.Header.Get("X-Amz-Security-Token") != "role-token" ||
				!strings.Contains(signed, "Credential=role-key/") || !strings.Contains(signed, "/"+want[1]+"/ecr/") {
				t.Errorf("the request is for %s with %v", r.URL, r.Header)
			}
			fmt.Fprintf(w, `{"authorizationData": [{"authorizationToken": %q, "expiresAt": %d.5}]}`,
				base64.StdEncoding.EncodeToString([]byte("AWS:pass:word")), time.Now().Add(12*time.Hour).Unix())
		})
		testenv.Must(t, err)
		var got response
		testenv.Must(t, json.Unmarshal([]byte(out), &got))
		if got.Auth[registry] != (login{"AWS", "pass:word"}) || !strings.HasPrefix(got.CacheDuration, "5h59m") || got.APIVersion != APIVersion {
			t.Errorf("the answer is %s", out)
		}
	}
}

func TestFailuresSayWhy(t *testing.T) {
	never := func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was called", r.URL) }
	for _, image := range []string{"busybox", registry + ".example.com/app", "public.ecr.aws/app"} {
		_, err := ask(t, "worker", image, never)
		testenv.WantError(t, err, "not a private registry")
	}
	_, err := ask(t, "", registry+"/app", never)
	testenv.WantError(t, err, "the instance's role")
	_, err = ask(t, "worker", registry+"/app", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"__type": "AccessDeniedException", "message": "not authorized to perform: ecr:GetAuthorizationToken"}`)
	})
	testenv.WantError(t, err, registry, "AccessDeniedException", "ecr:GetAuthorizationToken")
	_, err = ask(t, "worker", registry+"/app", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") })
	testenv.WantError(t, err, "no password")
}
