package terraform

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/config/document"
)

// scope holds count, each and the iterators of dynamic blocks. It is nil where only constants are allowed.
type scope map[string]cty.Value

func (s scope) with(name string, attributes map[string]cty.Value) scope {
	inner := scope{}
	maps.Copy(inner, s)
	inner[name] = cty.ObjectVal(attributes)
	return inner
}

type instance struct {
	key   string
	value *document.Value
}

func (m *Module) instances(block *hclsyntax.Block) []instance {
	body := *block.Body
	body.Attributes = maps.Clone(body.Attributes)
	count, each := body.Attributes["count"], body.Attributes["for_each"]
	// These arguments control Terraform itself, and do not describe the resource.
	for _, name := range []string{"count", "for_each", "provider", "depends_on"} {
		delete(body.Attributes, name)
	}
	if each != nil {
		return m.repeat(each.Expr, "each", &body, scope{})
	}
	if count == nil {
		return []instance{{"", m.body(&body, scope{})}}
	}
	value, n := m.evaluate(count.Expr, scope{}), 0
	if !value.IsKnown() {
		return []instance{{"", m.unknown(count.Expr)}}
	}
	if number, err := convert.Convert(value, cty.Number); err != nil || gocty.FromCtyValue(number, &n) != nil || n < 0 || n > config.MaxNodes {
		m.fail(count.SrcRange, "count must be a whole number, up to the limit of 5,000 nodes")
	}
	var all []instance
	for i := 0; i < n && m.err == nil; i++ {
		inner := scope{}.with("count", map[string]cty.Value{"index": cty.NumberIntVal(int64(i))})
		all = append(all, instance{"[" + strconv.Itoa(i) + "]", m.body(&body, inner)})
	}
	return all
}

// repeat works out a body once for each element of a collection.
func (m *Module) repeat(collection hclsyntax.Expression, iterator string, body *hclsyntax.Body, outer scope) []instance {
	value := m.evaluate(collection, outer)
	if !value.IsKnown() {
		return []instance{{"", m.unknown(collection)}}
	}
	if value.IsNull() || !value.CanIterateElements() {
		m.fail(collection.Range(), "for_each must be a map, a set or a list")
		return nil
	}
	var all []instance
	for key, element := range value.Elements() {
		if m.err != nil {
			break
		}
		inner := outer.with(iterator, map[string]cty.Value{"key": key, "value": element})
		all = append(all, instance{"[" + m.plain(key, collection).Text + "]", m.body(body, inner)})
	}
	return all
}

func (m *Module) body(body *hclsyntax.Body, s scope) *document.Value {
	m.charge(body.SrcRange, 1, 0)
	result := &document.Value{Position: position(body.SrcRange), Kind: document.Map}
	for _, attribute := range attributes(body) {
		result.Entries = append(result.Entries, &document.Entry{Position: position(attribute.NameRange), Key: attribute.Name, Value: m.value(attribute.Expr, s)})
	}
	lists := map[string]*document.Value{}
	for _, block := range body.Blocks {
		kind, each := block.Type, block.Body.Attributes["for_each"]
		var made []instance
		if kind == "dynamic" && len(block.Labels) == 1 && each != nil && len(block.Body.Blocks) == 1 {
			kind = block.Labels[0]
			iterator := kind
			if named := block.Body.Attributes["iterator"]; named != nil {
				iterator = hcl.ExprAsKeyword(named.Expr)
			}
			made = m.repeat(each.Expr, iterator, block.Body.Blocks[0].Body, s)
		} else {
			made = []instance{{"", m.body(block.Body, s)}}
		}
		if lists[kind] == nil {
			lists[kind] = &document.Value{Position: position(block.TypeRange), Kind: document.List}
			result.Entries = append(result.Entries, &document.Entry{Position: lists[kind].Position, Key: kind, Value: lists[kind]})
		}
		for _, one := range made {
			lists[kind].Items = append(lists[kind].Items, one.value)
		}
	}
	return result
}

// value follows lists and objects that are written out, so that their parts keep their positions.
func (m *Module) value(expr hclsyntax.Expression, s scope) *document.Value {
	result := &document.Value{Position: position(expr.Range())}
	switch e := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		result.Kind = document.List
		for _, item := range e.Exprs {
			result.Items = append(result.Items, m.value(item, s))
		}
	case *hclsyntax.ObjectConsExpr:
		result.Kind = document.Map
		for _, item := range e.Items {
			key := m.evaluate(item.KeyExpr, s)
			if !key.IsKnown() {
				return m.unknown(item.KeyExpr)
			}
			result.Entries = append(result.Entries, &document.Entry{
				Position: position(item.KeyExpr.Range()), Key: m.plain(key, item.KeyExpr).Text, Value: m.value(item.ValueExpr, s),
			})
		}
	default:
		return m.plain(m.evaluate(expr, s), expr)
	}
	return result
}

// plain gives all parts of a value the position of the expression that it came from.
func (m *Module) plain(value cty.Value, from hclsyntax.Expression) *document.Value {
	result := &document.Value{Position: position(from.Range())}
	switch kind := value.Type(); {
	case m.err != nil, value.IsNull():
	case !value.IsKnown():
		return m.unknown(from)
	case kind == cty.String:
		result.Kind, result.Text = document.String, value.AsString()
	case kind == cty.Number:
		number, _ := value.AsBigFloat().Float64()
		result.Kind, result.Text = document.Number, strconv.FormatFloat(number, 'f', -1, 64)
	case kind == cty.Bool:
		result.Kind, result.Text = document.Bool, strconv.FormatBool(value.True())
	case kind.IsMapType(), kind.IsObjectType():
		result.Kind = document.Map
		for key, element := range value.Elements() {
			result.Entries = append(result.Entries, &document.Entry{Position: result.Position, Key: key.AsString(), Value: m.plain(element, from)})
		}
	default:
		result.Kind = document.List
		for _, element := range value.Elements() {
			result.Items = append(result.Items, m.plain(element, from))
		}
	}
	return result
}

func (m *Module) unknown(expr hclsyntax.Expression) *document.Value {
	return m.im.Unreadable(position(expr.Range()), m.reason(expr))
}

// reference returns the first two names of a reference, such as var.size.
func reference(traversal hcl.Traversal) (whole, second string) {
	if len(traversal) > 1 {
		if attribute, ok := traversal[1].(hcl.TraverseAttr); ok {
			return traversal.RootName() + "." + attribute.Name, attribute.Name
		}
	}
	return traversal.RootName(), ""
}

// reason says why an expression is not known.
func (m *Module) reason(expr hclsyntax.Expression) string {
	var reason string
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			reason = cmp.Or(reason, m.why[call.Name+"()"])
		}
		return nil
	})
	for _, traversal := range expr.Variables() {
		name, _ := reference(traversal)
		reason = cmp.Or(reason, m.why[name])
	}
	return cmp.Or(reason, "it is known only at apply")
}

// evaluate takes what an expression refers to and the module does not define as unknown.
func (m *Module) evaluate(expr hcl.Expression, s scope) cty.Value {
	if m.err != nil {
		return cty.DynamicVal
	}
	var context *hcl.EvalContext
	if s != nil {
		context = m.root.NewChild()
		context.Variables = m.resolve(expr, s)
	}
	if native, ok := expr.(hclsyntax.Expression); ok {
		m.prepare(native)
	}
	value, diagnostics := expr.Value(context)
	if diagnostics.HasErrors() && m.err == nil {
		m.err = fail(m.im, "this cannot be worked out", diagnostics)
	}
	if m.weigh(expr.Range(), value, 0); m.err != nil {
		return cty.DynamicVal
	}
	return value
}

func (m *Module) resolve(expr hcl.Expression, s scope) scope {
	names, locals, variables := maps.Clone(s), map[string]cty.Value{}, map[string]cty.Value{}
	for _, traversal := range expr.Variables() {
		root := traversal.RootName()
		whole, name := reference(traversal)
		_, inScope := s[root]
		delete(m.unused, whole)
		switch declared := m.root.Variables["var"]; {
		case inScope, root == "path":
		case root == "var" && declared.Type().HasAttribute(name):
			variables[name] = declared.GetAttr(name)
		case root == "local" && m.locals[name] != nil:
			locals[name] = m.local(name)
		case name != "" && (root == "var" || root == "local"):
			m.why[whole] = whole + " is not declared here: give the folder, if another file has it"
			map[string]map[string]cty.Value{"var": variables, "local": locals}[root][name] = cty.DynamicVal
		default:
			m.why[whole] = whole + " is known only at apply"
			names[root] = cty.DynamicVal
		}
	}
	for root, used := range map[string]map[string]cty.Value{"var": variables, "local": locals} {
		if _, taken := names[root]; !taken {
			names[root] = cty.ObjectVal(used)
		}
	}
	return names
}

func (m *Module) local(name string) cty.Value {
	if value, done := m.known[name]; done {
		return value
	}
	attribute := m.locals[name]
	if m.open[name] || len(m.open) > document.MaxDepth {
		m.fail(attribute.NameRange, "local.%s depends on itself, or on locals past the limit of 64 levels", name)
		return cty.DynamicVal
	}
	m.open[name] = true
	value := m.evaluate(attribute.Expr, scope{})
	delete(m.open, name)
	if m.err == nil && !value.IsWhollyKnown() {
		m.why["local."+name] = m.reason(attribute.Expr)
	}
	m.known[name] = m.secretless("local."+name, value)
	return m.known[name]
}
