package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// Diagnostic is one mistake in a file. It holds no secret.
type Diagnostic struct {
	File         string
	Line, Column int
	Message      string
	// Source is the line, or the part of a long line around the mistake. Anything that may be a secret is masked. Caret is
	// the mistake's column in Source.
	Source string
	Caret  int
}

// String returns FILE:LINE:COLUMN: message, and under it the line with a caret.
func (d Diagnostic) String() string {
	head := fmt.Sprintf("%s:%d:%d: %s", d.File, d.Line, d.Column, d.Message)
	if d.Source == "" {
		return head
	}
	return fmt.Sprintf("%s\n%5d | %s\n%*s | %*s", head, d.Line, d.Source, max(5, len(strconv.Itoa(d.Line))), "", d.Caret, "^")
}

// Diagnostics are all the mistakes in a file, in the file's order.
type Diagnostics []Diagnostic

func (ds Diagnostics) Error() string {
	texts := make([]string, len(ds))
	for i, d := range ds {
		texts[i] = d.String()
	}
	return strings.Join(texts, "\n")
}

// Diagnose shows mistakes in a file of Karpenter's manifests, or with no text in a file of any kind. text is as in
// document.Document.
func Diagnose(file, text string, mistakes []document.Mistake) Diagnostics {
	r := newReport(mistakes)
	r.sources = []source{{name: file, text: text, exposes: exposedInManifest}}
	return r.diagnostics()
}

// credentials match more than a Redactor does, which expects valid URLs: here a password may have a slash or a space,
// and a URL may lack its scheme.
var credentials = []*regexp.Regexp{
	regexp.MustCompile(`(?s)^((?:[a-z][a-z0-9+]*:)+//)?.+(@[^@]+)$`),
	regexp.MustCompile(`(?s)^([^?#]*[./][^?#]*[?#]).+()`),
}

var assignment = regexp.MustCompile(`([\w-]+)["']?(?: *=|: )`)

// withoutCredentials strips credentials from the value of a field that is not meant to hold any.
func withoutCredentials(value string) string {
	// With a ? before an @, nothing tells where a password ends or a query starts.
	if query := strings.IndexAny(value, "?#"); query >= 0 && strings.Contains(value[query:], "@") {
		return secret.Mask
	}
	for _, found := range assignment.FindAllStringSubmatch(value, -1) {
		if secret.Named(found[1]) && !strings.HasPrefix(value, "arn:") {
			return secret.Mask
		}
	}
	for _, pattern := range credentials {
		value = pattern.ReplaceAllString(value, "${1}"+secret.Mask+"${2}")
	}
	if rest := strings.NewReplacer(secret.Mask+"@", "", "?"+secret.Mask, "").Replace(value); secret.Holds(rest) {
		return secret.Mask
	}
	return value
}

// longestValue bounds the search for credentials in one value. A longer one is not shown.
const longestValue = 1024

// quoted is a value from the file in a message. It is cut and redacted only if the message is shown.
type quoted string

func (value quoted) String() string {
	const longest = 80
	if len(value) > longestValue {
		return strconv.Quote(secret.Mask)
	}
	text := []rune(withoutCredentials(string(value)))
	if len(text) > longest {
		text = append(text[:longest], '…')
	}
	return strconv.Quote(string(text))
}

// label is a key as the subject of a message: in quotes only if it needs them.
type label string

func (key label) String() string {
	if text := quoted(key).String(); key == "" || text[1:len(text)-1] != string(key) {
		return text
	}
	return string(key)
}
