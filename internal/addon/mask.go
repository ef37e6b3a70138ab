package addon

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/addon/object"
	"github.com/strake-k8s/strake/internal/secret"
)

// shortestValue keeps words like "true" and "info" among a chart's values from garbling every message.
const shortestValue = 6

// echo matches where the API server quotes a value of the wrong type.
var echo = regexp.MustCompile(`, got &\S*\{.*`)

// mask hides what the server, a schema or a template may quote: Secrets' data, and any of the chart's values, since
// nothing tells which of those are secret.
func (v *view) mask(text string) string {
	if v.addon == nil {
		return text
	}
	var redactor secret.Redactor
	var hidden []string
	names := fmt.Sprint(v.name, v.addon.namespace, object.Refs(v.declared()), v.held)
	for _, value := range texts(v.addon.values()) {
		if len(value) >= shortestValue && !strings.Contains(names, value) {
			hidden = append(hidden, value)
		}
	}
	for _, o := range slices.Concat(v.addon.manifests, v.declared()) {
		hidden = append(hidden, o.Secrets()...)
	}
	// The longest first, or a value inside another would leave the rest of that showing.
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range hidden {
		redactor.Add(value)
	}
	for _, address := range v.addon.addresses {
		redactor.AddURL(address)
	}
	return redactor.Redact(echo.ReplaceAllString(text, ""))
}

func texts(value any) []string {
	var found []string
	switch value := value.(type) {
	case string:
		found = append(found, value)
	case []any:
		for _, item := range value {
			found = append(found, texts(item)...)
		}
	case map[string]any:
		for _, item := range value {
			found = append(found, texts(item)...)
		}
	}
	return found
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

// blame masks an error of planning, and names its add-on.
func (v *view) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", address(v.name), v.masked(err))
}
