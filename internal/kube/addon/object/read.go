package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Read returns the objects in a file, those that a Kustomize folder builds, or those in the .yaml, .yml and .json files
// in and below any other folder.
func Read(path string) ([]Object, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	switch {
	case info.IsDir() && hasKustomization(path):
		return kustomize(path)
	case !info.IsDir() && isKustomization(path):
		return kustomize(filepath.Dir(path))
	case !info.IsDir():
		return readFile(path)
	}
	var objects []Object
	var broken []error
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		file := filepath.Join(path, name)
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return unreadable(file, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case entry.IsDir() && hasKustomization(file):
			// It may be a base or one of several overlays, and its files may be patches.
			return fmt.Errorf("%s is a Kustomize folder within a plain one: name each in manifests by itself", file)
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, extension(name)):
			found, err := readFile(file)
			objects, broken = append(objects, found...), append(broken, err)
		}
		return nil
	})
	return objects, errors.Join(append(broken, err)...)
}

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

func unreadable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s: cannot read the manifest: %w", path, err)
}

func readFile(path string) ([]Object, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return Parse(path, data)
}

// Parse returns the objects in a manifest, which is JSON if its path or URL ends in .json.
func Parse(path string, data []byte) ([]Object, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return nil, unreadable(path, err)
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text: save the file as UTF-8", path, i+1)
		}
	}
	if extension(path) == ".json" {
		return readJSON(path, data)
	}
	return readYAML(path, data)
}

func readJSON(path string, data []byte) ([]Object, error) {
	at := func(offset int) string {
		return fmt.Sprintf("%s:%d", path, 1+bytes.Count(data[:min(offset, len(data))], []byte("\n")))
	}
	var objects []Object
	for offset := 0; ; {
		rest := bytes.TrimLeft(data[offset:], " \t\r\n")
		if len(rest) == 0 {
			return objects, nil
		}
		offset = len(data) - len(rest)
		var document json.RawMessage
		if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&document); err != nil {
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				offset += int(syntax.Offset) - 1
			}
			return nil, fmt.Errorf("%s: %s", at(offset), jsonEcho.ReplaceAllString(err.Error(), "invalid character"))
		}
		found, err := declared(at(offset), document)
		if err != nil {
			return nil, err
		}
		objects, offset = append(objects, found...), offset+len(document)
	}
}

func readYAML(path string, data []byte) ([]Object, error) {
	var objects []Object
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for line := 1; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, yamlError(path, line, err)
		}
		line = document.Content[0].Line
		asKubernetesReads(&document)
		var value any
		if err := document.Decode(&value); err != nil {
			return nil, yamlError(path, line, err)
		}
		source := fmt.Sprintf("%s:%d", path, line)
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, fmt.Errorf("%s: this document has a key that is not text or a number that is not finite", source)
		}
		found, err := declared(source, encoded)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}

// asKubernetesReads retags scalars to mean what they mean to kubectl, which reads YAML 1.1 and turns it into JSON.
func asKubernetesReads(node *yaml.Node) {
	for i, child := range node.Content {
		switch {
		case child.Kind != yaml.ScalarNode:
			asKubernetesReads(child)
		case child.Tag == "!!merge":
		case child.Tag == "!!timestamp", node.Kind == yaml.MappingNode && i%2 == 0:
			child.Tag = "!!str"
		case child.Tag == "!!str" && child.Style == 0:
			// Decoding into a bool accepts yes, no, on and off.
			var truth bool
			if len(child.Value) <= len("off") && child.Decode(&truth) == nil {
				child.Tag, child.Value = "!!bool", strconv.FormatBool(truth)
			}
		}
	}
}

var (
	yamlLine = regexp.MustCompile(`line (\d+): (.*)`)
	// yamlEcho matches where the parser quotes a value, which may be a Secret's.
	yamlEcho = regexp.MustCompile("(?s) `.*`|(anchor) '.*'|: (map\\[|\\[\\]).*")
	jsonEcho = regexp.MustCompile(`invalid character '[^][{}:,]+?'`)
)

// WithoutEcho returns a YAML parser's message without the text that it quotes.
func WithoutEcho(message string) string { return yamlEcho.ReplaceAllString(message, "$1") }

func yamlError(path string, line int, err error) error {
	at, message := strconv.Itoa(line), strings.TrimPrefix(err.Error(), "yaml: ")
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		at, message = match[1], WithoutEcho(match[2])
	} else {
		message = WithoutEcho(message) + ", here or below"
	}
	return fmt.Errorf("%s:%s: %s", path, at, message)
}

// Rendered returns the objects in text that a chart made, read as Helm reads it. Those that leave their name to the
// server cannot be followed, and are left out.
func Rendered(source, text string) ([]Object, error) {
	var objects []Object
	decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return slices.DeleteFunc(objects, func(o Object) bool { return o.GetName() == "" }), nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %s", source, WithoutEcho(err.Error()))
		}
		found, err := decode(source, document)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}
