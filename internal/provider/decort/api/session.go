package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"
)

// margin is how long before its end a token is renewed.
const margin = time.Minute

// session keeps the credential that calls carry.
type session struct {
	Settings

	client *Client

	mu             sync.Mutex
	token, refresh string
	// ends is zero where the token does not say.
	ends time.Time
}

// credential returns a token other than the one that the platform has just rejected.
func (s *session) credential(ctx context.Context, rejected string) (string, error) {
	if s.Mode == JWT {
		return s.JWT, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token != "" && s.token != rejected && (s.ends.IsZero() || time.Until(s.ends) > margin) {
		return s.token, nil
	}
	token, err := s.login(ctx)
	if err == nil && (token == "" || strings.ContainsAny(token, " {\r\n")) {
		err = errors.New("the answer holds no token")
	}
	if err != nil {
		// Not wrapped: the status of a login says nothing of the call that waits for it.
		return "", fmt.Errorf("log in with %s: %s. Check %s", s.Mode, err.Error(), strings.Join(s.Mode.needs(), ", "))
	}
	s.client.redactor.Add(token)
	s.token, s.ends = token, expiry(token)
	return token, nil
}

func (s *session) login(ctx context.Context) (string, error) {
	var reply []byte
	var err error
	switch s.Mode {
	case BVS:
		if s.refresh != "" {
			// A refresh token expires too, and then the password is used.
			if token, err := s.grant(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {s.refresh}}); err == nil {
				return token, nil
			}
		}
		return s.grant(ctx, url.Values{
			"grant_type": {"password"}, "username": {s.BVSUser}, "password": {s.BVSPassword}, "response_type": {"token"},
		})
	case Legacy:
		reply, err = s.post(ctx, s.client.url("user/authenticate"), url.Values{"username": {s.User}, "password": {s.Password}})
	default:
		reply, err = s.post(ctx, s.OAuth2URL+"/v1/oauth/access_token", url.Values{
			"grant_type": {"client_credentials"}, "client_id": {s.AppID}, "client_secret": {s.AppSecret},
			"response_type": {"id_token"}, "validity": {"3600"},
		})
	}
	return unquote(reply), err
}

type grant struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
}

func (s *session) grant(ctx context.Context, values url.Values) (string, error) {
	values.Set("client_id", s.AppID)
	values.Set("client_secret", s.AppSecret)
	values.Set("scope", "openid")
	reply, err := s.post(ctx, s.OAuth2URL+"/realms/"+url.PathEscape(s.Domain)+"/protocol/openid-connect/token", values)
	if err != nil {
		return "", err
	}
	granted, err := decode[grant]("the login", reply)
	s.client.redactor.Add(granted.Refresh)
	s.refresh = granted.Refresh
	return granted.Access, err
}

func (s *session) post(ctx context.Context, address string, values url.Values) ([]byte, error) {
	return s.client.post(ctx, s.client.reads, "the login", address, "", formType, []byte(values.Encode()))
}

// advice is for a credential that the controller will not take.
func (s *session) advice() string {
	if s.Mode != JWT {
		return "It rejects a token from a new login too: check that the credentials are for this controller"
	}
	if ends := expiry(s.JWT); !ends.IsZero() && time.Now().After(ends) {
		return fmt.Sprintf("The token expired at %s, and cannot be renewed: put a new one in DECORT_JWT", ends.UTC().Format(time.RFC3339))
	}
	return "The token is wrong or has expired, and cannot be renewed: put a new one in DECORT_JWT"
}

// expiry reads a JWT's exp. Verifying it is the platform's business.
func expiry(token string) time.Time {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	data, _ := base64.RawURLEncoding.DecodeString(payload)
	var claims struct{ Exp float64 }
	if json.Unmarshal(data, &claims) != nil || claims.Exp == 0 {
		return time.Time{}
	}
	return time.Unix(int64(claims.Exp), 0)
}
