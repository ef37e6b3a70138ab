package importer

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/config/document"
)

const maxMistakes = 100

// Fail reports a mistake in a file, which ends the import. The line is not shown, since it may hold a secret.
// The error is for a format that cannot go on.
func (im *Import) Fail(file string, at document.Position, format string, args ...any) error {
	if len(im.mistakes) < maxMistakes {
		at = document.Position{Line: max(at.Line, 1), Column: max(at.Column, 1)}
		d := config.Diagnose(file, "", []document.Mistake{{Position: at, Message: oneLine(masked(fmt.Sprintf(format, args...)))}})[0]
		for _, earlier := range im.mistakes {
			if earlier == d {
				return im.mistakes
			}
		}
		im.mistakes = append(im.mistakes, d)
	}
	return im.mistakes
}

// ReadText returns a file in UTF-8, without a BOM and with Unix line ends.
func (im *Import) ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, document.MaxBytes+1))
	if err != nil {
		return "", err
	}
	text, mistake := document.Text(data)
	if mistake != nil {
		return "", im.Fail(path, mistake.Position, "%s", mistake.Message)
	}
	return text, nil
}

// ReadYAML reads a YAML or JSON file, whose fields then have to be accounted for.
func (im *Import) ReadYAML(path string) (*Field, error) {
	text, err := im.ReadText(path)
	if err != nil {
		return nil, err
	}
	return im.ParseYAML(path, text)
}

// ParseYAML is ReadYAML for a file that is already read.
func (im *Import) ParseYAML(file, text string) (*Field, error) {
	root, err := im.Parse(file, text)
	if err != nil {
		return nil, err
	}
	return im.Track(file, root)
}

// Parse reads YAML or JSON for a format that has work to do on it before Track.
func (im *Import) Parse(file, text string) (root *document.Value, err error) {
	doc := document.Parse([]byte(text))
	for _, mistake := range doc.Mistakes {
		err = im.Fail(file, mistake.Position, "%s", mistake.Message)
	}
	return doc.Root, err
}

// Unreadable returns a value for Track that is skipped from the start.
func (im *Import) Unreadable(at document.Position, reason string) *document.Value {
	value := &document.Value{Position: at}
	if im.unreadable == nil {
		im.unreadable = map[*document.Value]string{}
	}
	im.unreadable[value] = reason
	return value
}

// Track returns the fields of a value that another parser made. They then have to be accounted for.
func (im *Import) Track(file string, value *document.Value) (*Field, error) {
	root := &Field{File: file, Position: value.Position, im: im}
	if err := root.fill(value, 0); err != nil {
		return nil, err
	}
	im.roots = append(im.roots, root)
	return root, nil
}

// Expand puts the fields of the YAML or JSON that a text holds in its place. They all have the text's position.
func (f *Field) Expand() {
	doc := document.Parse([]byte(f.text))
	if len(doc.Mistakes) > 0 {
		f.Reject("has a mistake on its line %d: %s", doc.Mistakes[0].Line, doc.Mistakes[0].Message)
	} else if f.fill(doc.Root, 0) == nil {
		f.walk(func(part *Field) { part.Position = f.Position })
	}
}

func (f *Field) fill(value *document.Value, depth int) error {
	if f.im.values++; f.im.values > document.MaxValues {
		return f.im.Fail(f.File, f.Position, "the input has more than the limit of 100,000 values")
	}
	if depth > document.MaxDepth {
		return f.im.Fail(f.File, f.Position, "the nesting is deeper than the limit of 64 levels")
	}
	f.origin, f.Kind, f.text, f.reason = value, value.Kind, value.Text, f.im.unreadable[value]
	add := func(key string, at document.Position, value *document.Value) error {
		child := &Field{File: f.File, Position: at, Key: key, im: f.im, parent: f}
		f.children = append(f.children, child)
		return child.fill(value, depth+1)
	}
	for i, item := range value.Items {
		if err := add(fmt.Sprint(i), item.Position, item); err != nil {
			return err
		}
	}
	if len(value.Entries) > 0 {
		f.index = make(map[string]*Field, len(value.Entries))
	}
	for i, entry := range slices.Concat(value.Entries, value.Repeats) {
		if err := add(entry.Key, entry.Position, entry.Value); err != nil {
			return err
		}
		f.index[entry.Key].Skip("line %d sets it again", entry.Line)
		f.index[entry.Key] = f.children[i]
	}
	return nil
}
