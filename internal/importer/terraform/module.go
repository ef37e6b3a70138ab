package terraform

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// Module is a configuration, with its variables and locals.
type Module struct {
	// Blocks are those at the top of its files, but for variables and locals.
	Blocks []*hclsyntax.Block

	im  *importer.Import
	dir string
	// root holds the functions, var and path.
	root   *hcl.EvalContext
	locals map[string]*hclsyntax.Attribute
	// known holds the locals that are worked out, and open those that are being.
	known map[string]cty.Value
	open  map[string]bool
	// why says of a variable or local why it is not known.
	why map[string]string
	// unused holds where each variable and local is given that nothing has referred to yet.
	unused map[string]hcl.Range
	// values and bytes count the work of evaluation against the limits.
	values, bytes int
	err           error
}

// Load reads a .tf file or a folder of them, and the variable files that Terraform reads by itself.
func Load(im *importer.Import, path string) (*Module, error) {
	m := &Module{
		im: im, dir: filepath.Dir(path),
		locals: map[string]*hclsyntax.Attribute{}, known: map[string]cty.Value{}, open: map[string]bool{}, why: map[string]string{},
		unused: map[string]hcl.Range{},
	}
	files := []string{path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		m.dir = path
		files = m.files(".tf", ".tf.json")
	}
	var declared []*hclsyntax.Block
	for _, file := range files {
		blocks, err := m.read(file)
		if err != nil {
			return nil, err
		}
		for _, block := range blocks {
			switch {
			case block.Type == "variable" && len(block.Labels) == 1:
				declared, m.unused["var."+block.Labels[0]] = append(declared, block), block.TypeRange
			case block.Type == "locals":
				for name, attribute := range block.Body.Attributes {
					m.locals[name], m.unused["local."+name] = attribute, attribute.NameRange
				}
			default:
				m.Blocks = append(m.Blocks, block)
			}
		}
	}
	given, err := m.given()
	if err != nil {
		return nil, err
	}
	variables := map[string]cty.Value{}
	for _, block := range declared {
		variables[block.Labels[0]] = m.variable(block, given[block.Labels[0]])
	}
	here := cty.StringVal(".")
	m.root = &hcl.EvalContext{Functions: m.functions(), Variables: map[string]cty.Value{
		"var":  cty.ObjectVal(variables),
		"path": cty.ObjectVal(map[string]cty.Value{"module": here, "root": here, "cwd": here}),
	}}
	return m, m.err
}

func (m *Module) files(suffixes ...string) []string {
	entries, _ := os.ReadDir(m.dir)
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && name[0] != '.' && slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(name, s) }) {
			files = append(files, filepath.Join(m.dir, name))
		}
	}
	return files
}

func (m *Module) read(file string) (hclsyntax.Blocks, error) {
	if name := filepath.Base(file); strings.HasSuffix(name, ".tf.json") || name == "override.tf" || strings.HasSuffix(name, "_override.tf") {
		return nil, m.im.Fail(file, document.Position{}, "Strake reads neither .tf.json nor override files: move what this one says into a .tf file")
	}
	text, err := m.im.ReadText(file)
	if err != nil {
		return nil, err
	}
	body, err := parse(m.im, file, text)
	if err != nil {
		return nil, err
	}
	if loose := attributes(body); len(loose) > 0 {
		return nil, m.im.Fail(file, position(loose[0].NameRange), "this is no Terraform configuration, which has only blocks at its top")
	}
	return body.Blocks, nil
}

// given returns the variables that files set.
func (m *Module) given() (map[string]hcl.Expression, error) {
	given := map[string]hcl.Expression{}
	standard := slices.DeleteFunc(m.files(".tfvars", ".tfvars.json"), func(file string) bool {
		return !strings.HasPrefix(filepath.Base(file), "terraform.tfvars")
	})
	for _, file := range append(standard, m.files(".auto.tfvars", ".auto.tfvars.json")...) {
		text, err := m.im.ReadText(file)
		if err != nil {
			return nil, err
		}
		var body hcl.Body
		if !strings.HasSuffix(file, ".json") {
			if body, err = parse(m.im, file, text); err != nil {
				return nil, err
			}
		} else if doc := document.Parse([]byte(text)); doc.Root == nil {
			return nil, m.im.Fail(file, doc.Mistakes[0].Position, "%s", doc.Mistakes[0].Message)
		} else if parsed, diagnostics := json.Parse([]byte(text), file); diagnostics.HasErrors() {
			return nil, fail(m.im, "not valid JSON", diagnostics)
		} else {
			body = parsed.Body
		}
		set, diagnostics := body.JustAttributes()
		if diagnostics.HasErrors() {
			return nil, fail(m.im, "not a file of variables", diagnostics)
		}
		for name, attribute := range set {
			given[name], m.unused["var."+name] = attribute.Expr, attribute.NameRange
		}
	}
	return given, nil
}

func (m *Module) variable(block *hclsyntax.Block, given hcl.Expression) cty.Value {
	name, settings := "var."+block.Labels[0], block.Body.Attributes
	if fallback := settings["default"]; given == nil && fallback != nil {
		given = fallback.Expr
	}
	if sensitive := settings["sensitive"]; sensitive != nil && !m.evaluate(sensitive.Expr, nil).RawEquals(cty.False) {
		m.why[name] = name + " is sensitive, and Strake copies no secret"
		return cty.DynamicVal
	}
	if given == nil {
		m.why[name] = name + " has no default, and no value in terraform.tfvars"
		return cty.DynamicVal
	}
	value := m.secretless(name, m.evaluate(given, nil))
	if settings["type"] == nil {
		return value
	}
	kind, defaults, diagnostics := typeexpr.TypeConstraintWithDefaults(settings["type"].Expr)
	if diagnostics.HasErrors() {
		// Old configurations have a type in quotes, or a bare list.
		return value
	}
	if defaults != nil {
		value = defaults.Apply(value)
	}
	value, err := convert.Convert(value, kind)
	if err != nil {
		m.fail(given.Range(), "this does not fit the type of %s: %v", name, err)
		return cty.DynamicVal
	}
	return value
}

// secretless makes a text unknown if its name says that it is a secret, since the place of its use may not say so.
func (m *Module) secretless(name string, value cty.Value) cty.Value {
	if value.IsKnown() && !value.IsNull() && value.Type() == cty.String && importer.NamesSecret(name, value.AsString()) {
		m.why[name] = name + " seems to be a secret, and Strake copies none"
		return cty.DynamicVal
	}
	return value
}

func (m *Module) fail(at hcl.Range, format string, args ...any) {
	if m.err == nil {
		m.err = m.im.Fail(at.Filename, position(at), format, args...)
	}
}

// Fields works out a block. It returns one map for each instance that count or for_each makes, with a list for each
// kind of nested block. What cannot be known offline is skipped, with the reason.
func (m *Module) Fields(block *hclsyntax.Block) ([]*importer.Field, error) {
	root := &document.Value{Position: position(block.TypeRange), Kind: document.Map}
	for _, instance := range m.instances(block) {
		root.Entries = append(root.Entries, &document.Entry{Position: root.Position, Key: Address(block) + instance.key, Value: instance.value})
	}
	if m.err != nil {
		return nil, m.err
	}
	field, err := m.im.Track(block.TypeRange.Filename, root)
	return field.Entries(), err
}

// Skip lists a block as one field that is left out.
func (m *Module) Skip(block *hclsyntax.Block, reason string) error {
	return m.skip(block.TypeRange, Address(block), reason)
}

// SkipUnused lists the variables and locals that no block passed to Fields has used.
func (m *Module) SkipUnused() error {
	for name, where := range m.unused {
		if err := m.skip(where, name, "no part of the cluster refers to it"); err != nil {
			return err
		}
	}
	return nil
}

func (m *Module) skip(where hcl.Range, name, reason string) error {
	at := position(where)
	field, err := m.im.Track(where.Filename, &document.Value{Position: at, Kind: document.Map, Entries: []*document.Entry{
		{Position: at, Key: name, Value: m.im.Unreadable(at, reason)},
	}})
	field.Entries()
	return err
}

// Address names a block as Terraform does.
func Address(block *hclsyntax.Block) string {
	return strings.TrimPrefix(strings.Join(append([]string{block.Type}, block.Labels...), "."), "resource.")
}
