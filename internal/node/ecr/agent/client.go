package agent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// client makes ECR's one call by hand, since the SDK's client for it would add to what is sent to every host.
type client struct {
	api  *http.Client
	role aws.CredentialsProvider
}

// login calls GetAuthorizationToken.
func (c client) login(ctx context.Context, host, region string) (_ login, expires time.Time, _ error) {
	credentials, err := c.role.Retrieve(ctx)
	if err != nil {
		return login{}, expires, fmt.Errorf("get the credentials of the instance's role: %w", err)
	}
	const body = "{}"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/", strings.NewReader(body))
	if err != nil {
		return login{}, expires, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), "ecr", region, time.Now()); err != nil {
		return login{}, expires, err
	}
	reply, err := c.api.Do(request)
	if err != nil {
		return login{}, expires, err
	}
	defer reply.Body.Close()
	return readLogin(reply)
}

func readLogin(reply *http.Response) (_ login, expires time.Time, _ error) {
	var answer struct {
		Type              string `json:"__type"`
		Message           string
		AuthorizationData []struct {
			// AuthorizationToken is USER:PASSWORD, in base64 on the wire.
			AuthorizationToken []byte
			ExpiresAt          float64
		}
	}
	err := json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&answer)
	switch {
	case reply.StatusCode != http.StatusOK:
		return login{}, expires, fmt.Errorf("ECR answers %s: %s %s", reply.Status, answer.Type, answer.Message)
	case err != nil:
		return login{}, expires, fmt.Errorf("read ECR's answer: %w", err)
	}
	for _, data := range answer.AuthorizationData {
		if user, password, ok := strings.Cut(string(data.AuthorizationToken), ":"); ok {
			return login{user, password}, time.Unix(int64(data.ExpiresAt), 0), nil
		}
	}
	return login{}, expires, errors.New("ECR's answer has no password")
}
