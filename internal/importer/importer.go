// Package importer turns other tools' files into a cluster file. A format reads its input as Fields and fills in a
// v1.Cluster. This package accounts for every field, and tidies, prints and validates the result.
package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/release"
)

// KubernetesVersion returns the version to choose where the input has none that Strake installs.
func KubernetesVersion() string { return release.Newest().Patch }

// Format is one kind of input.
type Format struct {
	Name string
	// Takes says what PATH is, for the command's help.
	Takes string
	// Convert reads a file or folder, and fills in im.Cluster. It sets none of its provider's defaults, and may repeat
	// settings on every node or pool. Mistakes that it reported with Fail end the import even if it returns nil.
	Convert func(im *Import, path string) error
}

// Import is one conversion under way.
type Import struct {
	Cluster v1.Cluster

	roots    []*Field
	values   int
	mistakes config.Diagnostics
	guesses  []Remark
	comments []comment
	// unreadable holds the reason for each value that a parser could not work out.
	unreadable map[*document.Value]string
}

// comment goes above a key of the output.
type comment struct {
	at   []string
	text string
}

// Remark is something that the user should know about a place in the input.
type Remark struct {
	File string
	document.Position
	// Field is the path of the field in its file.
	Field, Text string
}

func (r Remark) String() string {
	return oneLine(fmt.Sprintf("%s:%d:%d: %s", r.File, r.Line, r.Column, masked(r.Field+": "+r.Text)))
}

// Result is a cluster file, and what did not get into it.
type Result struct {
	File []byte
	// Fields counts the input's values that hold no others. Mapped counts those that File accounts for.
	Fields, Mapped int
	// Left covers all the others.
	Left []Remark
	// Guesses holds the notes too. Neither fails a strict import.
	Guesses []Remark
}

// Run converts what is at path. For mistakes in the input, the error is config.Diagnostics.
func Run(format Format, path string, providers []config.Rules) (*Result, error) {
	im := &Import{Cluster: v1.Cluster{APIVersion: v1.APIVersion, Kind: v1.Kind}}
	err := format.Convert(im, path)
	if len(im.mistakes) > 0 {
		return nil, im.mistakes
	}
	if err != nil {
		return nil, err
	}
	im.chooseRanges()
	root, err := outline(&im.Cluster)
	if err != nil {
		return nil, err
	}
	for _, c := range im.comments {
		root.nearest(c.at).note(c.text)
	}
	tidy(root)
	out := render(root)
	if err := im.keepsNoSecret(out.text.String()); err != nil {
		return nil, err
	}
	if err := im.validate(path, out, providers); err != nil {
		return nil, err
	}
	result := &Result{File: []byte(out.text.String()), Guesses: im.guesses}
	for _, root := range im.roots {
		root.account(result, false)
	}
	slices.SortStableFunc(result.Left, func(a, b Remark) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	result.Left = slices.Compact(result.Left)
	// A field that many nodes inherit is guessed at for each.
	seen := map[Remark]bool{}
	result.Guesses = slices.DeleteFunc(result.Guesses, func(r Remark) bool {
		twice := seen[r]
		seen[r] = true
		return twice
	})
	return result, nil
}

// At is the path of a key in the output, such as At{"pools", name, "role"}.
type At []string

// Comment explains a key of the output, such as a value that was chosen because the input has none. It follows the
// key if that is lifted, and goes to the nearest key above if there is no such key.
func (im *Import) Comment(at At, format string, args ...any) {
	im.comments = append(im.comments, comment{at, fmt.Sprintf(format, args...)})
}

// Guess says how a field was understood where its meaning is not certain, in the report and as a comment. The text is
// a clause, without a capital or a full stop.
func (f *Field) Guess(at At, format string, args ...any) {
	if f == nil {
		return
	}
	text := fmt.Sprintf(format, args...)
	f.im.guesses = append(f.im.guesses, f.remark("guess: "+text))
	f.im.Comment(at, "A guess: %s.", text)
}

// Note is Guess for a field whose meaning is certain, and whose effect in Strake a user might not expect.
func (f *Field) Note(at At, format string, args ...any) {
	if f == nil {
		return
	}
	text := fmt.Sprintf(format, args...)
	f.im.guesses = append(f.im.guesses, f.remark("note: "+text))
	f.im.Comment(at, "Note: %s.", text)
}

// validate reports each error in the output at the input field that has the same value or name, if there is one.
func (im *Import) validate(path string, out *printer, providers []config.Rules) error {
	_, err := config.Parse("cluster.yaml", []byte(out.text.String()), providers)
	objections, ok := err.(config.Diagnostics) //nolint:errorlint // Parse does not wrap them.
	if !ok {
		return err
	}
	sources := map[string]*Field{}
	for _, root := range slices.Backward(im.roots) {
		root.walk(func(f *Field) {
			text := f.text
			if f.Kind == document.Map {
				text = f.Key
			}
			if other := sources[text]; f.used && text != "" && (other == nil || other.File != f.File) {
				sources[text] = f
			}
		})
	}
	for _, objection := range objections[:min(len(objections), maxMistakes)] {
		n, at := out.find(objection.Line, objection.Column)
		message := fmt.Sprintf("this gives no valid cluster file: at %s, %s", strings.Join(at, "."), objection.Message)
		source := &Field{File: path}
		if found := cmp.Or(sources[n.text], sources[quoted(objection.Message)], sources[n.key]); found != nil {
			source = found
		} else if len(im.roots) > 0 {
			source = im.roots[0]
		}
		err = im.Fail(source.File, source.Position, "%s", message)
	}
	return err
}

// quoted returns the first text that a message has in quotes.
func quoted(message string) string {
	prefix, _ := strconv.QuotedPrefix(message[max(strings.IndexByte(message, '"'), 0):])
	text, _ := strconv.Unquote(prefix)
	return text
}

// Name returns text as the name of a cluster, pool, rule or disk. It is empty if text has no letter or digit.
func Name(text string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFC.String(text)), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name := strings.Join(words, "-")
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}

// NodeName is Name for a node, whose name may have dots.
func NodeName(text string) string {
	var labels []string
	for label := range strings.SplitSeq(text, ".") {
		if name := Name(label); name != "" {
			labels = append(labels, name)
		}
	}
	return strings.Join(labels, ".")
}

// Set adds a value to a map that may be nil, or replaces the one that is there.
func Set[V any](to *map[string]V, name string, value V) {
	delete(*to, name)
	Put(to, name, value)
}

// Put adds a value to a map that may be nil. If the name is taken, it adds a number. It returns the name that it used.
func Put[V any](to *map[string]V, name string, value V) string {
	if *to == nil {
		*to = map[string]V{}
	}
	free := name
	for i := 2; ; i++ {
		if _, taken := (*to)[free]; !taken {
			(*to)[free] = value
			return free
		}
		free = name + "-" + strconv.Itoa(i)
	}
}

// GiB returns a size in gibibytes, or none for 0.
func GiB(n int) v1.Quantity {
	if n == 0 {
		return ""
	}
	return v1.Quantity(strconv.Itoa(n) + "Gi")
}

// MiB returns a size in mebibytes, or none for 0.
func MiB(n int) v1.Quantity {
	if n%1024 == 0 {
		return GiB(n / 1024)
	}
	return v1.Quantity(strconv.Itoa(n) + "Mi")
}
