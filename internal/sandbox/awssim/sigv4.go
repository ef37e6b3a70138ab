package awssim

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// signature is what a request says about its own signing, in a header or in its query.
type signature struct {
	key, day, region, service string
	headers, value, date      string
	token                     string
}

func readSignature(r *http.Request) (signature, bool) {
	query := r.URL.Query()
	s := signature{
		headers: query.Get("X-Amz-SignedHeaders"), value: query.Get("X-Amz-Signature"),
		date:  cmp.Or(r.Header.Get("X-Amz-Date"), query.Get("X-Amz-Date")),
		token: cmp.Or(r.Header.Get("X-Amz-Security-Token"), query.Get("X-Amz-Security-Token")),
	}
	credential := query.Get("X-Amz-Credential")
	if fields, ok := strings.CutPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 "); ok {
		for field := range strings.SplitSeq(fields, ",") {
			switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
			case "Credential":
				credential = value
			case "SignedHeaders":
				s.headers = value
			case "Signature":
				s.value = value
			}
		}
	}
	scope := strings.Split(credential, "/")
	if len(scope) != 5 {
		return s, false
	}
	s.key, s.day, s.region, s.service = scope[0], scope[1], scope[2], scope[3]
	return s, true
}

// expected signs the request as its sender should have.
func (s signature) expected(r *http.Request, body []byte, secret string) string {
	path := cmp.Or(r.URL.EscapedPath(), "/")
	payload := r.Header.Get("X-Amz-Content-Sha256")
	if s.service != "s3" {
		// Every other service escapes the path a second time.
		path = strings.ReplaceAll(escape(path), "%2F", "/")
		payload = digest(body)
	}
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	lines := []string{r.Method, path, strings.ReplaceAll(query.Encode(), "+", "%20")}
	for name := range strings.SplitSeq(s.headers, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		switch name {
		case "host":
			value = r.Host
		case "content-length":
			value = strconv.FormatInt(r.ContentLength, 10)
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	lines = append(lines, "", s.headers, cmp.Or(payload, "UNSIGNED-PAYLOAD"))

	scope := []string{s.day, s.region, s.service, "aws4_request"}
	text := strings.Join([]string{"AWS4-HMAC-SHA256", s.date, strings.Join(scope, "/"), digest([]byte(strings.Join(lines, "\n")))}, "\n")
	key := []byte("AWS4" + secret)
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Caller is whoever signed a request.
type Caller struct {
	ARN string // a user's, or an assumed role session's
	ID  string
	// Role is the ARN of the role that a session assumed, with its path.
	Role string
}

type credential struct {
	Caller
	secret, token string
	expires       time.Time
}

// Authenticate checks a signed or presigned request, such as the one inside an EKS token.
// It needs the lock: see Do.
func (sim *Sim) Authenticate(r *http.Request, body []byte) (Caller, error) {
	s, ok := readSignature(r)
	if !ok {
		return Caller{}, Errorf(http.StatusForbidden, "MissingAuthenticationToken", "Request is missing Authentication Token")
	}
	known, ok := sim.credentials[s.key]
	if s.key == InstanceKey {
		known, ok = sim.instanceCredential(r)
	}
	signed, err := time.Parse("20060102T150405Z", s.date)
	switch {
	case !ok || known.token != s.token:
		return Caller{}, unknownKey(s.service)
	case !known.expires.IsZero() && time.Now().After(known.expires):
		return Caller{}, Errorf(http.StatusForbidden, "ExpiredToken", "The security token included in the request is expired")
	case err != nil || time.Since(signed).Abs() > 15*time.Minute:
		return Caller{}, refuse("RequestExpired", "Request has expired.")
	case s.value != s.expected(r, body, known.secret) && s.service == "ec2":
		return Caller{}, unknownKey(s.service)
	case s.value != s.expected(r, body, known.secret):
		return Caller{}, Errorf(http.StatusForbidden, "SignatureDoesNotMatch",
			"The request signature we calculated does not match the signature you provided. Check your AWS Secret Access Key and signing method.")
	}
	return known.Caller, nil
}

func unknownKey(service string) error {
	switch service {
	case "ec2":
		return Errorf(http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials")
	case "s3":
		return Errorf(http.StatusForbidden, "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records.")
	}
	return Errorf(http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid.")
}
