package karpenter

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/config/document"
)

// IsManifests reports whether a file is meant as Karpenter manifests and not as a cluster file. It may be unreadable.
func IsManifests(data []byte) bool {
	if len(data) > document.MaxBytes {
		return false
	}
	declares := func(key, start string) bool {
		return regexp.MustCompile(`(?m)^[^#\n]*\b` + key + `["']?\s*:\s*["']?` + start).MatchString(decode(data))
	}
	return !declares("apiVersion", "strake/") && (declares("apiVersion", `karpenter\.`) ||
		declares("kind", `(EC2NodeClass|NodePool)\b`) && !declares("kind", `Cluster\b`))
}

func decode(data []byte) string {
	// What is not text stays as it is, for the parser to refuse.
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
}

// Validate checks a file of EC2NodeClass and NodePool manifests. Its error is config.Diagnostics.
func Validate(path string, data []byte) error {
	if len(data) > document.MaxBytes {
		return config.Diagnose(path, "", document.Parse(data).Mistakes)
	}
	text := decode(data)
	f := file{seen: map[string]int{}}
	for _, m := range f.parse(text) {
		f.check(m)
	}
	if len(f.mistakes) == 0 && len(f.seen) == 0 {
		f.fail(0, document.Position{Line: 1, Column: 1}, "the file holds no EC2NodeClass and no NodePool")
	}
	if len(f.mistakes) > 0 {
		return config.Diagnose(path, text, f.mistakes)
	}
	return nil
}

// file is what has been found in one so far.
type file struct {
	mistakes []document.Mistake
	// seen has the line of each object, by its kind and name.
	seen map[string]int
}

// manifest is one document. Its positions count from its own start, which has offset lines before it.
type manifest struct {
	offset int
	text   string
	root   *document.Value
}

func (f *file) fail(offset int, at document.Position, message string) {
	at.Line += offset
	f.mistakes = append(f.mistakes, document.Mistake{Position: at, Message: message})
}

// parse returns the readable documents, or none if together they pass a limit.
func (f *file) parse(text string) []manifest {
	var (
		all          []manifest
		values, size int
	)
	for offset, part := range split(text) {
		doc := document.Parse([]byte(part))
		for _, m := range doc.Mistakes {
			if start, line, found := strings.Cut(m.Message, "already set on line "); found {
				n, _ := strconv.Atoi(line)
				m.Message = fmt.Sprintf("%salready set on line %d", start, n+offset)
			}
			f.fail(offset, m.Position, m.Message)
		}
		if doc.Root == nil {
			// It may have been refused for a limit, which is slow to reach again and again.
			values += document.MaxValues / 10
		} else {
			weigh(doc.Root, &values, &size)
			all = append(all, manifest{offset, part, doc.Root})
		}
		if values > document.MaxValues || size > document.MaxBytes {
			if doc.Root != nil {
				f.fail(offset, doc.Root.Position, "the file passes the limit of 100,000 values or 4 MiB here, with aliases expanded")
			}
			return nil
		}
	}
	return all
}

func weigh(v *document.Value, values, size *int) {
	*values++
	*size += len(v.Text)
	for _, item := range v.Items {
		weigh(item, values, size)
	}
	for _, entry := range v.Entries {
		*size += len(entry.Key)
		weigh(entry.Value, values, size)
	}
}

// split yields the documents that hold more than comments, each with the number of lines before it.
func split(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var start, end, offset, lines int
		content := false
		for line := range strings.Lines(text) {
			rest, marker := strings.CutPrefix(line, "---")
			if marker = marker && (rest == "" || strings.ContainsAny(rest[:1], " \t\n")); marker {
				if content && !yield(offset, text[start:end]) {
					return
				}
				start, offset, content = end, lines, false
			} else {
				rest = line
			}
			rest = strings.TrimSpace(rest)
			content = content || rest != "" && rest != "..." && rest[0] != '#' && rest[0] != '%'
			end, lines = end+len(line), lines+1
		}
		if content {
			yield(offset, text[start:])
		}
	}
}

// check takes the values from kubectl's own reader, to which yes and off are booleans, and only positions from ours.
func (f *file) check(m manifest) {
	var root any
	encoded, err := yaml.YAMLToJSON([]byte(m.text))
	if err == nil {
		err = json.Unmarshal(encoded, &root)
	}
	items, listed := value(root, "items").([]any)
	switch {
	case err != nil:
		f.fail(m.offset, m.root.Position, "kubectl cannot read this document: "+err.Error())
	case listed && strings.HasSuffix(text(root, "kind"), "List"):
		for i, item := range items {
			f.checkObject(m, item, "items", strconv.Itoa(i))
		}
	case root != nil:
		f.checkObject(m, root)
	}
}

func (f *file) checkObject(m manifest, written any, at ...string) {
	fail := func(mistake Mistake) {
		f.fail(m.offset, position(m.root, append(at[:len(at):len(at)], mistake.Path...), mistake.InKey), mistake.Message)
	}
	o, isMap := written.(map[string]any)
	if !isMap {
		fail(Mistake{Message: "this is not a Kubernetes object, which is a map with apiVersion, kind and metadata"})
		return
	}
	for _, mistake := range CheckObject(o) {
		fail(mistake)
	}
	name := text(o, "metadata", "name")
	id := fmt.Sprintf("%.20s %.253q", text(o, "kind"), name)
	if first := f.seen[id]; first > 0 && name != "" {
		fail(Mistake{Path: []string{"metadata", "name"}, Message: fmt.Sprintf("%s is also declared on line %d: keep one of them", id, first)})
	}
	f.seen[id] = cmp.Or(f.seen[id], m.offset+position(m.root, at, true).Line)
}

// position returns where a path's value is written, if it is a single one, or else the last key on the way that is.
func position(v *document.Value, path []string, inKey bool) document.Position {
	key := v.Position
	for _, name := range path {
		if entry := v.Entry(name); entry != nil {
			key, v = entry.Position, entry.Value
		} else if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(v.Items) {
			v = v.Items[i]
			if v.Kind != document.Null {
				key = v.Position
			}
		} else {
			return key
		}
	}
	if inKey || v.Kind == document.Null || v.Kind >= document.List {
		return key
	}
	return v.Position
}
