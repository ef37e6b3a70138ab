package pulumi

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// project is a program with its configuration, before anything is worked out.
type project struct {
	im          *importer.Import
	dir         string
	name, stack string
	// files are in the order in which their configuration takes precedence, the stack's last.
	files                []source
	variables, resources map[string]*document.Value
	settings             map[string]setting
}

type source struct {
	path string
	root *document.Value
}

// setting is a key of the configuration.
type setting struct {
	value *document.Value
	// structured says that its type is a list or an object.
	secret, structured bool
}

// part returns the value at a key of Pulumi's own, which may be in any case. It takes nil, and returns nil for null.
func part(v *document.Value, key string) *document.Value {
	if v == nil {
		return nil
	}
	for _, entry := range v.Entries {
		if strings.EqualFold(entry.Key, key) && entry.Value.Kind != document.Null {
			return entry.Value
		}
	}
	return nil
}

func entriesOf(v *document.Value) []*document.Entry {
	if v == nil {
		return nil
	}
	return v.Entries
}

func textOf(v *document.Value) string {
	if v == nil {
		return ""
	}
	return v.Text
}

var (
	stackFile = regexp.MustCompile(`^Pulumi\.(.+)\.(?:ya?ml|json)$`)
	// longModule matches what a type's short form leaves out.
	longModule = regexp.MustCompile(`:index(?:/\w+)?:|/\w+:`)
)

// kindOf returns eks:Cluster for eks:index:Cluster, and aws:iam:Role for aws:iam/role:Role.
func kindOf(token string) string { return longModule.ReplaceAllString(token, ":") }

// find returns the file in a folder that has a name and one of Pulumi's extensions.
func find(dir, name string) string {
	for _, extension := range []string{".yaml", ".yml", ".json"} {
		if _, err := os.Stat(filepath.Join(dir, name+extension)); err == nil {
			return filepath.Join(dir, name+extension)
		}
	}
	return ""
}

// load reads a program, its folder, or the file of one of its stacks.
func load(im *importer.Import, path string) (*project, error) {
	p := &project{im: im, variables: map[string]*document.Value{}, resources: map[string]*document.Value{}, settings: map[string]setting{}}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		dir := path
		if path = find(dir, "Pulumi"); path == "" {
			return nil, im.Fail(dir, document.Position{}, "this folder has no Pulumi.yaml: name the program")
		}
	}
	p.dir = filepath.Dir(path)
	given, err := p.read(path)
	if err != nil {
		return nil, err
	}
	var stacks []string
	switch main := find(p.dir, "Pulumi"); {
	case stackFile.MatchString(filepath.Base(path)) && part(given.root, "resources") == nil && main != "":
		stacks = []string{path}
		if given, err = p.read(main); err != nil {
			return nil, err
		}
	case filepath.Clean(path) == main:
		entries, _ := os.ReadDir(p.dir)
		for _, entry := range entries {
			if stackFile.MatchString(entry.Name()) {
				stacks = append(stacks, filepath.Join(p.dir, entry.Name()))
			}
		}
	}
	if err := p.program(given); err != nil {
		return nil, err
	}
	return p, p.chooseStack(stacks)
}

func (p *project) read(path string) (source, error) {
	text, err := p.im.ReadText(path)
	if err != nil {
		return source{}, err
	}
	if stackFile.MatchString(filepath.Base(path)) && strings.TrimSpace(text) == "" {
		text = "{}"
	}
	root, err := p.im.Parse(path, text)
	if err == nil && root.Kind != document.Map {
		err = p.im.Fail(path, root.Position, "this is no Pulumi YAML program, which is a map with resources")
	}
	return source{path, root}, err
}

func (p *project) program(file source) error {
	runtime := part(file.root, "runtime")
	if language := cmp.Or(textOf(runtime), textOf(part(runtime, "name"))); part(file.root, "resources") == nil && language != "" && language != "yaml" {
		return p.im.Fail(file.path, runtime.Position, "this program is in %.40s, and Strake reads only YAML: docs/eks.md maps each input to its field", language)
	}
	// A template has ${PROJECT} here.
	if name := textOf(part(file.root, "name")); !strings.Contains(name, "${") {
		p.name = name
	}
	p.add(file)
	if main := find(filepath.Join(p.dir, textOf(part(file.root, "main"))), "Main"); main != "" && len(p.resources) == 0 {
		program, err := p.read(main)
		if err != nil {
			return err
		}
		p.add(program)
	}
	return nil
}

func (p *project) add(file source) {
	p.files = append(p.files, file)
	for _, entry := range entriesOf(part(file.root, "variables")) {
		p.variables[entry.Key] = entry.Value
	}
	for _, entry := range entriesOf(part(file.root, "resources")) {
		p.resources[entry.Key] = entry.Value
	}
	for _, section := range []*document.Value{part(part(file.root, "template"), "config"), part(file.root, "configuration"), part(file.root, "config")} {
		for _, entry := range entriesOf(section) {
			p.declare(p.plainName(entry.Key), entry.Value)
		}
	}
}

// plainName takes the project's own namespace off a key of the configuration.
func (p *project) plainName(key string) string { return strings.TrimPrefix(key, p.name+":") }

var declarationKeys = []string{"type", "default", "value", "secret", "description", "items", "name"}

// declare reads a key of the project's configuration, which is its value or a map that describes it.
func (p *project) declare(name string, v *document.Value) {
	s := p.settings[name]
	if v.Kind != document.Map || slices.ContainsFunc(v.Entries, func(e *document.Entry) bool { return !slices.Contains(declarationKeys, strings.ToLower(e.Key)) }) {
		s.value = v
	} else {
		kind := strings.ToLower(textOf(part(v, "type")))
		s.value = cmp.Or(part(v, "value"), part(v, "default"), s.value)
		s.secret = s.secret || strings.EqualFold(textOf(part(v, "secret")), "true")
		s.structured = kind == "array" || kind == "object" || strings.HasPrefix(kind, "list")
	}
	p.settings[name] = s
}

// chooseStack takes the values of the only stack, and lists the stacks if there are several.
func (p *project) chooseStack(paths []string) error {
	if len(paths) != 1 {
		for _, path := range paths {
			if _, err := p.im.Track(path, p.im.Unreadable(document.Position{Line: 1, Column: 1}, "there are several stacks: give this file as the path to use its values")); err != nil {
				return err
			}
		}
		return nil
	}
	file, err := p.read(paths[0])
	if err != nil {
		return err
	}
	p.files, p.stack = append(p.files, file), stackFile.FindStringSubmatch(filepath.Base(file.path))[1]
	for _, entry := range entriesOf(part(file.root, "config")) {
		s := p.settings[p.plainName(entry.Key)]
		s.value = entry.Value
		p.settings[p.plainName(entry.Key)] = s
	}
	return nil
}

// readFile is fn::readFile. A program from elsewhere must not get the user's other files into the output.
func (p *project) readFile(name string) (string, error) {
	path, err := filepath.EvalSymlinks(filepath.Join(p.dir, name))
	dir, _ := filepath.EvalSymlinks(p.dir)
	if within, _ := filepath.Rel(dir, path); err != nil || !filepath.IsLocal(name) || !filepath.IsLocal(within) {
		return "", fmt.Errorf("%.80s is no file in the program's folder", name)
	}
	return p.im.ReadText(path)
}
