package object

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/secret"
)

// shortestValue keeps words like "true" and "info" from garbling every message.
const shortestValue = 6

// Private returns the texts and numbers in a free-form value that a message must not quote. name is its key.
func Private(name string, value any) []string {
	var found []string
	switch value := value.(type) {
	case nil, bool:
	case []any:
		for _, item := range value {
			found = append(found, Private(name, item)...)
		}
	case map[string]any:
		for key, item := range value {
			found = append(found, Private(key, item)...)
		}
	case float64:
		// A template prints a large number with an exponent, and JSON without.
		if whole := strconv.FormatFloat(value, 'f', -1, 64); Private(name, whole) != nil {
			found = []string{whole, fmt.Sprint(value)}
		}
	default:
		// A template may take a text apart, or indent its lines.
		for line := range strings.Lines(fmt.Sprint(value)) {
			if line = strings.TrimSpace(line); len(line) >= shortestValue || secret.Named(name) && !secret.IsSwitch(line) {
				found = append(found, line)
			}
		}
	}
	return found
}

// passedToPrograms returns what is private in the environments and command lines anywhere in a value.
func passedToPrograms(value any) []string {
	var found []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, passedToPrograms(item)...)
		}
	case map[string]any:
		for key, item := range value {
			if key == "value" || key == "args" || key == "command" {
				found = append(found, Private(key, item)...)
			} else {
				found = append(found, passedToPrograms(item)...)
			}
		}
	}
	return found
}
