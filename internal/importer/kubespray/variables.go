package kubespray

import (
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/importer"
)

// get returns the variable that holds for a host, under the first of its names that is set. The definitions that it
// overrides count as mapped with it.
func (h *host) get(names ...string) *importer.Field {
	var found *importer.Field
	for _, name := range names {
		if h.asked != nil {
			h.asked[name] = true
		}
		for _, layer := range slices.Backward(h.layers) {
			if f := layer.Lookup(name); found == nil {
				found = f
			} else {
				f.Use()
			}
		}
	}
	return found
}

// effective is get for one name, and counts nothing as mapped.
func (h *host) effective(name string) *importer.Field {
	for _, layer := range slices.Backward(h.layers) {
		if f := layer.Lookup(name); f != nil {
			return f
		}
	}
	return nil
}

// yieldTo lists the host's own values for the settings that the whole cluster takes from another host.
func (h *host) yieldTo(first *host) {
	for name := range first.asked {
		own, taken := h.effective(name), first.effective(name)
		switch {
		case own == taken:
		case own.Peek() != "" && own.Peek() == taken.Peek():
			own.Use()
		default:
			own.Skip("the cluster has one value for this, which is that of %s", first.name)
		}
	}
}

var plainReference = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}`)

// render returns a single value, with references to other variables filled in. It skips any other template.
func (h *host) render(f *importer.Field) string {
	text := f.Text()
	for range 8 {
		if !strings.Contains(text, "{{") || len(text) > 1024 {
			break
		}
		text = plainReference.ReplaceAllStringFunc(text, func(reference string) string {
			name := plainReference.FindStringSubmatch(reference)[1]
			if name == "inventory_hostname" {
				return h.name
			}
			if other := h.effective(name); other.Peek() != "" && len(other.Peek()) <= 1024 && !importer.IsSecret(name, other.Peek()) {
				return other.Text()
			}
			return reference
		})
	}
	switch {
	case strings.Contains(text, "{{"), strings.Contains(text, "{%"):
		f.Skip("it is a template that only Ansible can work out")
	case f != nil && importer.ShowsSecret(f.Key, text):
		f.Skip("it is or holds a secret, and Strake copies none")
	default:
		return text
	}
	return ""
}

func (h *host) text(names ...string) string { return h.render(h.get(names...)) }

// entries returns the fields of a variable that is a map.
func (h *host) entries(name string) []*importer.Field {
	f := h.get(name)
	if !f.IsMap() {
		h.skipOther(f, "a map")
		return nil
	}
	return f.Entries()
}

// items returns the fields of a variable that is a list.
func (h *host) items(name string) []*importer.Field {
	f := h.get(name)
	if !f.IsList() {
		h.skipOther(f, "a list")
		return nil
	}
	return f.Items()
}

// skipOther skips a variable of another kind than the wanted one, which is most often a template.
func (h *host) skipOther(f *importer.Field, wanted string) {
	if f.IsMap() && len(f.Entries()) > 0 || f.IsList() && len(f.Items()) > 0 || f.Peek() != "" && h.render(f) != "" {
		f.Skip("it is not %s", wanted)
	}
}

// texts returns a list, or the words of a text.
func (h *host) texts(f *importer.Field) []string {
	if !f.IsList() {
		return append([]string(nil), strings.FieldsFunc(h.render(f), func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	var texts []string
	for _, item := range f.Items() {
		if text := h.render(item); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// truth returns a switch, and whether it is set.
func (h *host) truth(name string) (on, set bool) {
	text := strings.ToLower(h.text(name))
	return slices.Contains([]string{"true", "yes", "on", "1"}, text), text != ""
}
