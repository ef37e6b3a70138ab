// Package secret keeps secrets out of plans, logs and errors.
package secret

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Mask stands in the place of a secret.
const Mask = "[redacted]"

// shapes match secrets that Strake never saw, such as a token that kubeadm made up, and what each becomes.
var shapes = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\z)`), Mask},
	{regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`), Mask},
	{regexp.MustCompile(`(client-key-data:|--certificate-key)\s+\S+`), "$1 " + Mask},
	{regexp.MustCompile(`(://[^/\s:@]*:)[^/\s]+@`), "${1}" + Mask + "@"},
	// A token may stand alone, with an empty or a fixed password, or in the query.
	{regexp.MustCompile(`((?:https?|oci)://)[^/\s:@]+:?@`), "${1}" + Mask + "@"},
	{regexp.MustCompile(`(://)[^/\s:@]{20,}:[^/\s]*@`), "${1}" + Mask + "@"},
	{regexp.MustCompile(`(?i)([?&][\w-]*(?:token|key|secret|password|signature|sig|credential|auth)=)[^\s&"']+`), "${1}" + Mask},
}

// Redactor masks secrets in text. The zero value is ready, and it is safe for concurrent use.
type Redactor struct {
	mu    sync.RWMutex
	known []string
}

// Add makes the redactor mask value, also in quotes and in its base64 and URL encodings.
func (r *Redactor) Add(value string) {
	// Masking a very short value would garble every message and still give it away.
	if len(value) < 4 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.Contains(r.known, value) {
		return
	}
	quoted := strconv.Quote(value)
	r.known = append(r.known, value, quoted[1:len(quoted)-1], url.QueryEscape(value), url.PathEscape(value),
		base64.RawStdEncoding.EncodeToString([]byte(value)))
}

// AddURL masks a URL's password, a token that stands in the place of its user, and its query.
func (r *Redactor) AddURL(raw string) {
	parsed, err := url.Parse(raw)
	if err != nil {
		return
	}
	user := parsed.User.Username()
	password, _ := parsed.User.Password()
	if parsed.User != nil {
		// This is what an Authorization header encodes.
		r.Add(user + ":" + password)
	}
	r.Add(password)
	if password == "" || password == "x-oauth-basic" || Holds(user) {
		r.Add(user)
	}
	r.Add(parsed.RawQuery)
	for name, values := range parsed.Query() {
		for _, value := range values {
			if !Harmless(name, value) {
				r.Add(value)
			}
		}
	}
}

// Redact returns text without secrets.
func (r *Redactor) Redact(text string) string {
	for _, shape := range shapes {
		text = shape.pattern.ReplaceAllString(text, shape.with)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, value := range r.known {
		text = strings.ReplaceAll(text, value, Mask)
	}
	return text
}

// longestKey is more lines than any private key has. A log that has cut one short is not hidden for good.
const longestKey = 120

// Lines returns Redact for a text that comes line by line, in which a private key spans several.
func (r *Redactor) Lines() func(line string) string {
	left := 0
	return func(line string) string {
		ends := strings.Contains(line, "-----END ")
		if left > 0 {
			if left--; ends {
				left = 0
			}
			return Mask
		}
		if strings.Contains(line, "PRIVATE KEY-----") && !ends {
			left = longestKey
		}
		return r.Redact(line)
	}
}
