package support

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/strake-k8s/strake/internal/secret"
)

var (
	// credential matches the shapes that the redactor leaves: JWTs, age keys, well-known tokens and hashes of passwords.
	credential = regexp.MustCompile(`eyJ[\w-]{8,}(?:\.[\w-]*){2,4}|AGE-SECRET-KEY-[A-Z0-9-]+|(?:AKIA|ASIA)[A-Z0-9]{16}|` +
		`(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|[sr]k_live_|tskey-|hvs\.)[\w-]{10,}|\$(?:[156y]|2[aby]|apr1|argon2\w*)\$[^\s"]{8,}`)
	authorization = regexp.MustCompile(`((?:Bearer|Basic) )[\w.~+/=-]{8,}`)
	// named matches a value after a name that may say it is a secret, or is itself masked. Quotes stay outside, so that JSON stays valid.
	named = regexp.MustCompile(`(?i)([\w-]*(?:pass|secret|token|credential|key|pwd|auth)[\w-]*|\[redacted\])` +
		`(\\?"?[=:] ?)(?:(\\?")([^"\\\n]+)|([^\s"\\,{\[][^\s"\\]*))`)
	// encoded matches what may be base64, hex or a generated token.
	encoded = regexp.MustCompile(`[A-Za-z0-9+/]{12,}={0,2}`)
)

// scrubber returns what takes secrets out of a text, with all that has been learnt so far.
func (s *secrets) scrubber() func(string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var forms, pairs []string
	for value := range s.known {
		forms = append(forms, formsOf(value)...)
	}
	// The longest first, or a value inside another would leave the rest of that showing.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, secret.Mask)
	}
	// One pass serves all of them, where the redactor makes one for each: a service's file may yield thousands.
	known := strings.NewReplacer(append([]string{secret.Mask, secret.Mask}, pairs...)...)
	return func(text string) string {
		// Shapes go first, since one with a part masked would not be recognized.
		text = credential.ReplaceAllString(s.redactor.Redact(printable(text)), secret.Mask)
		text = authorization.ReplaceAllString(known.Replace(text), "${1}"+secret.Mask)
		return encoded.ReplaceAllStringFunc(named.ReplaceAllStringFunc(text, maskNamed), maskGenerated)
	}
}

// formsOf returns a value as it is, quoted, escaped for a URL, in hex, and in base64.
func formsOf(value string) []string {
	quoted := strconv.Quote(value)
	forms := []string{value, quoted[1 : len(quoted)-1], url.QueryEscape(value), url.PathEscape(value), hex.EncodeToString([]byte(value))}
	// Within a longer text, a value begins at one of three places in a group, and its ends depend on its neighbours.
	for shift := range 3 {
		padded := append(make([]byte, shift), value...)
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			if form := encoding.EncodeToString(padded)[(shift*4+2)/3 : len(padded)*4/3]; len(form) >= shortest {
				forms = append(forms, form)
			}
		}
	}
	return forms
}

func maskNamed(text string) string {
	match := named.FindStringSubmatch(text)
	name, value := match[1], match[4]+match[5]
	if name != secret.Mask && !secret.Named(name) || secret.IsSwitch(value) || strings.HasPrefix(value, "/etc/kubernetes/") {
		// The value may have a name of its own in it.
		head := match[1] + match[2]
		return head + named.ReplaceAllStringFunc(text[len(head):], maskNamed)
	}
	return match[1] + match[2] + match[3] + secret.Mask
}

// maskGenerated leaves paths, and the ids by which logs name containers, images and etcd's members.
func maskGenerated(run string) string {
	const containerID, memberID = 64, 16
	if run != strings.ToLower(run) && run != strings.ToUpper(run) {
		if secret.Random(run) {
			return secret.Mask
		}
		return run
	}
	parts := strings.Split(run, "/")
	for i, part := range parts {
		isID := len(part) == containerID && strings.Trim(part, "0123456789abcdef") == ""
		if len(part) > memberID && !isID && secret.Random(part) {
			parts[i] = secret.Mask
		}
	}
	return strings.Join(parts, "/")
}

// printable drops the characters with which a file could drive the terminal that shows it.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.IsControl(r) {
			return -1
		}
		return r
	}, text)
}
