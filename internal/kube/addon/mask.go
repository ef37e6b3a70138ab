package addon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/secret"
)

// echoes match where the API server or a parser quotes a whole structure, or a value of the wrong type.
var echoes = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`, got &\S*\{.*`), ""},
	{regexp.MustCompile(`(Invalid value: )[\w.&*\[\]]*[{\[].*[}\]]:`), "${1}" + secret.Mask + ":"},
	// The difference between two pods follows on further lines.
	{regexp.MustCompile(`(?s)(pod updates may not change fields[^\n]*)\n.*`), "$1"},
}

// mask hides what the server, a schema or a template may quote: what objects pass to programs, and any of the chart's
// values, since nothing tells which of those are secret.
func (v *view) mask(text string) string {
	if v.addon == nil {
		return text
	}
	var hidden, passed []string
	names := fmt.Sprint(v.name, v.addon.namespace, object.Refs(v.declared()), v.held)
	for _, value := range object.Private("", v.addon.values()) {
		if !strings.Contains(names, value) {
			hidden = append(hidden, value)
		}
	}
	for _, o := range slices.Concat(v.addon.manifests, v.declared()) {
		if o.GetKind() == "Secret" {
			hidden = append(hidden, o.Secrets()...)
		} else {
			passed = append(passed, slices.DeleteFunc(o.Secrets(), func(value string) bool { return strings.Contains(names, value) })...)
		}
	}
	// Most of what is passed to programs is ordinary words, so it is masked only where the server quotes it.
	text = quotation.ReplaceAllStringFunc(text, redactorOf(passed).Redact)
	redactor := redactorOf(hidden)
	for _, address := range v.addon.addresses {
		redactor.AddURL(address)
	}
	for _, echo := range echoes {
		text = echo.pattern.ReplaceAllString(text, echo.with)
	}
	if before, parsers, found := strings.Cut(text, "yaml: "); found {
		text = before + "yaml: " + object.WithoutEcho(parsers)
	}
	return redactor.Redact(text)
}

var quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func redactorOf(values []string) *secret.Redactor {
	// The longest first, or a value inside another would leave the rest of that showing.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var redactor secret.Redactor
	for _, value := range values {
		redactor.Add(value)
	}
	return &redactor
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

func (v *view) masked(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{v.mask(err.Error()), err}
}

// blame masks a planning error, and adds the add-on's name.
func (v *view) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", address(v.name), v.masked(err))
}
