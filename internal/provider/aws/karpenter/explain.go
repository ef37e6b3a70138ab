package karpenter

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/strake-k8s/strake/internal/config"
)

// explain turns a validator's error into a mistake, in the validator's words but without its path and Go values.
func explain(o map[string]any, e *field.Error) Mistake {
	at, detail := e.Field, e.Detail
	// The error for a number that is too large for its field has the path in its text alone.
	if rest, found := strings.CutPrefix(detail, "Checked value must be of type integer with format "); found {
		detail, at, _ = strings.Cut("must be of type "+rest, " in ")
	}
	path := locate(o, at)
	name := subject(path)
	if _, rest, found := strings.Cut(detail, " in body "); found {
		detail = rest
	}
	switch written := value(o, path...); {
	case e.Type == field.ErrorTypeRequired:
		return Mistake{Path: path, Message: name + " is required"}
	case e.Type == field.ErrorTypeDuplicate:
		return Mistake{Path: path, Message: name + " repeats an earlier item"}
	case strings.HasPrefix(detail, "must be of type"):
		wanted, _, _ := strings.Cut(detail, ":")
		if wanted == "must be of type string" && isScalar(written) {
			wanted = "must be text: put it in quotes"
		}
		return Mistake{Path: path, Message: name + " " + wanted}
	case e.Type == field.ErrorTypeNotSupported:
		return Mistake{Path: path, Message: fmt.Sprintf("%s cannot be %s: %s", name, shown(written), detail)}
	default:
		return Mistake{Path: narrow(path, written, e.BadValue), Message: name + ": " + detail}
	}
}

// narrow finds the entry of a map that an error about the whole map quotes, as those about labels do.
func narrow(path []string, written, bad any) []string {
	entries, _ := written.(map[string]any)
	quoted, isText := bad.(string)
	if !isText || len(path) != 2 || path[0] != "metadata" {
		return path
	}
	found := ""
	for key, entry := range entries {
		if (key == quoted || entry == bad) && (found == "" || key < found) {
			found = key
		}
	}
	if found == "" {
		return path
	}
	return append(path, found)
}

func unknownKey(path, known []string) Mistake {
	key := path[len(path)-1]
	hint := suggestion(key, known)
	if hint == "" {
		hint = ": the keys here are " + strings.Join(known, ", ")
	}
	return Mistake{Path: path, Message: "unknown key " + shown(key) + hint, InKey: true}
}

func suggestion(word string, options []string) string {
	if meant := config.Meant(word, options); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	return ""
}

func isScalar(v any) bool {
	switch v.(type) {
	case bool, int64, float64:
		return true
	default:
		return false
	}
}

func shown(v any) string {
	if s, isText := v.(string); isText {
		return fmt.Sprintf("%.80q", s)
	}
	if isScalar(v) {
		return fmt.Sprint(v)
	}
	return "this"
}

// subject names the end of a path in a message.
func subject(path []string) string {
	if len(path) == 0 {
		return "the object"
	}
	last := path[len(path)-1]
	if i, err := strconv.Atoi(last); err == nil && len(path) > 1 {
		return fmt.Sprintf("item %d of %s", i+1, subject(path[:len(path)-1]))
	}
	if quoted := shown(last); last == "" || quoted != `"`+last+`"` {
		return quoted
	}
	return last
}

// locate splits a validator's path, such as spec.tags.example.com/team or spec.terms[0].id. Keys may hold dots and
// brackets, so it takes the object to tell where one ends.
func locate(at any, rest string) []string {
	var path []string
	if rest == "<nil>" {
		return nil
	}
	for first := true; rest != "" || first; first = false {
		entries, _ := at.(map[string]any)
		var key string
		key, rest = nextKey(entries, rest, first)
		path, at = append(path, key), value(at, key)
	}
	return path
}

func nextKey(entries map[string]any, path string, first bool) (key, rest string) {
	closer := ""
	if strings.HasPrefix(path, "[") {
		closer = "]"
	}
	if !first || closer != "" {
		path = path[1:]
	}
	// The longest key that the map has, or else the shortest that the path could mean.
	key, rest = path, ""
	found := false
	for end := len(path); end >= 0 && !found; end-- {
		after, closed := strings.CutPrefix(path[end:], closer)
		if closed && (after == "" || after[0] == '.' || after[0] == '[') {
			key, rest = path[:end], after
			_, found = entries[key]
		}
	}
	return key, rest
}

// value returns what a path leads to, or nil.
func value(at any, path ...string) any {
	for _, key := range path {
		switch container := at.(type) {
		case map[string]any:
			at = container[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(container) {
				return nil
			}
			at = container[i]
		default:
			return nil
		}
	}
	return at
}

func text(at any, path ...string) string {
	s, _ := value(at, path...).(string)
	return s
}
