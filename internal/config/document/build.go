package document

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// exponent matches numbers such as 1e3, which JSON and YAML have and the scanner takes for text.
var exponent = regexp.MustCompile(`^[-+]?[0-9]+[eE][-+]?[0-9]{1,2}$`)

// weight is how much a value counts towards the file's size limits.
type weight struct{ values, text int }

// anchor is a named value. Its value is nil while it is being built.
type anchor struct {
	value  *Value
	weight weight
	height int
}

// builder turns syntax into values. It charges an alias with all that its anchor holds, and copies nothing.
type builder struct {
	*syntax

	part     int
	anchors  map[string]*anchor
	total    weight
	deepest  int
	mistakes []Mistake
	fatal    *Mistake
}

func (b *builder) position(of *token.Token) Position {
	at := position(of)
	at.Part = b.part
	return at
}

func (b *builder) fail(at Position, message string) *Value {
	if b.fatal == nil {
		b.fatal = &Mistake{at, message}
	}
	return &Value{Position: at}
}

func (b *builder) charge(at Position, w weight, depth int) {
	b.total.values += w.values
	b.total.text += w.text
	b.deepest = max(b.deepest, depth)
	switch {
	case depth > MaxDepth:
		b.fail(at, tooDeep)
	case b.total.values > MaxValues:
		b.fail(at, tooMany)
	case b.total.text > maxText:
		b.fail(at, tooMuchText)
	}
}

// value builds a node that has depth maps and lists around it.
func (b *builder) value(node ast.Node, depth int) *Value {
	if b.fatal != nil || node == nil {
		return &Value{Position: Position{Part: b.part}}
	}
	at := b.position(node.GetToken())
	switch n := node.(type) {
	case *ast.AnchorNode:
		return b.anchor(n, depth)
	case *ast.AliasNode:
		return b.alias(n, depth)
	case *ast.TagNode:
		return b.tagged(n, depth)
	case *ast.MappingKeyNode:
		return b.value(n.Value, depth)
	case *ast.MappingNode:
		return b.mapping(n, depth)
	case *ast.SequenceNode:
		b.charge(at, weight{values: 1}, depth+1)
		list := &Value{Position: at, Kind: List, Items: make([]*Value, len(n.Values))}
		for i, item := range n.Values {
			list.Items[i] = b.value(item, depth+1)
		}
		return list
	}
	v := b.scalar(node)
	v.Position = at
	b.charge(at, weight{1, len(v.Text)}, depth)
	return v
}

func (b *builder) scalar(node ast.Node) *Value {
	t := node.GetToken()
	if strings.ContainsRune(t.Origin, maskedBlock) {
		i, err := strconv.Atoi(strings.TrimPrefix(t.Value, string(maskedBlock)))
		if err != nil || i < 0 || i >= len(b.blocks) {
			return b.fail(b.position(t), "not valid YAML: this runs into the | or > below it: check the indentation")
		}
		return &Value{Kind: String, Text: b.blocks[i]}
	}
	v := &Value{Kind: String, Text: unmask(t.Value), Plain: t.Type == token.StringType}
	switch node.(type) {
	case *ast.NullNode:
		return &Value{}
	case *ast.BoolNode:
		v.Kind = Bool
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		v.Kind = Number
	default:
		if t.Type == token.StringType && exponent.MatchString(v.Text) {
			v.Kind = Number
		}
	}
	return v
}

func (b *builder) anchor(n *ast.AnchorNode, depth int) *Value {
	a := &anchor{}
	b.anchors[n.Name.GetToken().Value] = a
	before, deepest := b.total, b.deepest
	b.deepest = depth
	a.value = b.value(n.Value, depth)
	a.weight = weight{b.total.values - before.values, b.total.text - before.text}
	a.height = b.deepest - depth
	b.deepest = max(b.deepest, deepest)
	return a.value
}

func (b *builder) alias(n *ast.AliasNode, depth int) *Value {
	at, name := b.position(n.GetToken()), n.Value.GetToken().Value
	a := b.anchors[name]
	if a == nil {
		return b.fail(at, "no anchor of this name comes before this alias; if it is text, put it in quotes")
	}
	if a.value == nil {
		return b.fail(at, "this alias is inside its own anchor, so its nesting would pass the limit of 64 levels")
	}
	b.charge(at, a.weight, depth+a.height)
	return a.value
}

func (b *builder) tagged(n *ast.TagNode, depth int) *Value {
	at, tag := b.position(n.GetToken()), unmask(n.GetToken().Value)
	if _, twice := n.Value.(*ast.TagNode); twice {
		return b.fail(at, "not valid YAML: a value has only one tag")
	}
	// The scanner takes a tab, and what follows it, for part of the tag.
	if strings.Contains(tag, "\t") {
		return b.fail(at, "put a space after the tag, not a tab")
	}
	v := b.value(n.Value, depth)
	switch {
	case tag == "!!str" && v.Kind == Null && n.Value != nil && n.Value.GetToken().Type == token.NullType:
		return &Value{Position: at, Kind: String, Text: n.Value.GetToken().Value}
	case tag == "!!str" && v.Kind < List:
		v.Kind, v.Plain = String, false
	case tag == "!!null" && v.Kind == Null, tag == "!!bool" && v.Kind == Bool,
		(tag == "!!int" || tag == "!!float") && v.Kind == Number,
		tag == "!!seq" && v.Kind == List, tag == "!!map" && v.Kind == Map:
	default:
		return b.fail(at, "this tag is not supported here; if it is text, put it in quotes")
	}
	return v
}

func (b *builder) mapping(n *ast.MappingNode, depth int) *Value {
	m := &Value{Position: b.position(n.GetToken()), Kind: Map}
	pairs := n.Values
	if len(pairs) > 0 {
		if !n.IsFlowStyle {
			m.Position = b.position(pairs[0].Key.GetToken())
		}
		pairs = slices.Concat(pairs[:1], b.runs[pairs[0].Start], pairs[1:])
		m.index = make(map[string]*Entry, len(pairs))
	}
	b.charge(m.Position, weight{values: 1}, depth+1)

	var merged []*Value
	for _, pair := range pairs {
		if isMerge(pair.Key) {
			merged = append(merged, b.sources(pair, depth)...)
			continue
		}
		entry := &Entry{Position: b.position(pair.Key.GetToken()), Key: b.key(pair.Key, depth)}
		entry.Value = b.value(pair.Value, depth+1)
		if b.fatal != nil {
			return m
		}
		if first := m.add(entry); first != entry {
			b.mistakes = append(b.mistakes, duplicate(entry, first))
			m.Repeats = append(m.Repeats, entry)
		}
	}
	if b.fatal != nil {
		return m
	}
	for _, source := range merged {
		for _, entry := range source.Entries {
			m.add(entry)
		}
	}
	return m
}

func duplicate(entry, first *Entry) Mistake {
	// A key without a value may be the rest of a password that has a comma.
	name := ""
	if IsName(entry.Key) && entry.Value.Kind != Null {
		name = fmt.Sprintf(" %q", entry.Key)
	}
	return Mistake{entry.Position, fmt.Sprintf("duplicate key%s: it is already set on line %d", name, first.Line)}
}

// add returns the entry that holds the key afterwards, which is the first that was added.
func (v *Value) add(entry *Entry) *Entry {
	if first := v.index[entry.Key]; first != nil {
		return first
	}
	if v.index == nil {
		v.index = map[string]*Entry{}
	}
	v.index[entry.Key] = entry
	v.Entries = append(v.Entries, entry)
	return entry
}

func isMerge(key ast.Node) bool {
	if tag, ok := key.(*ast.TagNode); ok && tag.Value != nil {
		key = tag.Value
	}
	return key.Type() == ast.MergeKeyType
}

// sources returns the maps that a merge key names.
func (b *builder) sources(pair *ast.MappingValueNode, depth int) []*Value {
	v := b.value(pair.Value, depth)
	sources := v.Items
	if v.Kind != List {
		sources = []*Value{v}
	}
	if slices.ContainsFunc(sources, func(source *Value) bool { return source.Kind != Map }) {
		b.fail(b.position(pair.Key.GetToken()), "<< merges a map or a list of maps, such as <<: *common")
	}
	return sources
}

func (b *builder) key(node ast.Node, depth int) string {
	// A key is not one of the file's values.
	b.total.values--
	v := b.value(node, depth)
	if v.Kind >= List {
		b.fail(b.position(node.GetToken()), "a key must be text")
	}
	if node.Type() == ast.NullType {
		return node.GetToken().Value
	}
	return v.Text
}
