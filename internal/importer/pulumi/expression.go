package pulumi

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// maxText bounds the text that references multiply.
const maxText = 32 << 20

// reference stands for a value that cannot be worked out offline.
type reference struct {
	reason string
	// target is the resource or lookup that it comes from, if any, and property the path within that.
	target, property string
}

// The lookups whose results Strake can name. No resource is called so.
const (
	defaultVPC = "\x00default VPC"
	allSubnets = "\x00all subnets"
)

// evaluator works out expressions. Every value that it returns is new, and has the position of its use.
type evaluator struct {
	*project

	file       string
	references map[*document.Value]reference
	// used holds the names that were referred to, and open those that are being worked out.
	used, open           map[string]bool
	depth, values, bytes int
	err                  error
}

func (e *evaluator) fail(at document.Position, format string, args ...any) *document.Value {
	if e.err == nil {
		e.err = e.im.Fail(e.file, at, format, args...)
	}
	return &document.Value{Position: at}
}

func (e *evaluator) refer(at document.Position, r reference) *document.Value {
	value := e.im.Unreadable(at, r.reason)
	e.references[value] = r
	return value
}

func (e *evaluator) unknown(at document.Position, format string, args ...any) *document.Value {
	return e.refer(at, reference{reason: fmt.Sprintf(format, args...)})
}

// gap returns why a value is not known in full, or nothing if it is.
func (e *evaluator) gap(v *document.Value) string {
	reason := e.references[v].reason
	for i := 0; reason == "" && i < len(v.Items); i++ {
		reason = e.gap(v.Items[i])
	}
	for i := 0; reason == "" && i < len(v.Entries); i++ {
		reason = e.gap(v.Entries[i].Value)
	}
	return reason
}

func (e *evaluator) text(at document.Position, text string) *document.Value {
	if e.bytes += len(text); e.bytes > maxText {
		return e.fail(at, "the references expand to more than the limit of 32 MiB of text")
	}
	return &document.Value{Position: at, Kind: document.String, Text: text}
}

// scope says how a value is read.
type scope struct {
	// use is where the value is referred to. It is zero for one that is read where it stands.
	use document.Position
	// literal says that it is configuration, which has no expressions.
	literal bool
}

func (s scope) place(own document.Position) document.Position {
	if s.use.Line > 0 {
		return s.use
	}
	return own
}

func (e *evaluator) evaluate(v *document.Value, s scope) *document.Value {
	at := s.place(v.Position)
	e.depth++
	defer func() { e.depth-- }()
	switch e.values++; {
	case e.err != nil:
		return &document.Value{Position: at}
	case e.values > document.MaxValues:
		return e.fail(at, "the input has more than the limit of 100,000 values, with references expanded")
	case e.depth > document.MaxDepth:
		return e.fail(at, "the nesting is deeper than the limit of 64 levels, with references expanded")
	case v.Kind == document.String && !s.literal:
		return e.interpolate(v.Text, at)
	case s.literal && part(v, "secure") != nil:
		return e.unknown(at, "it is a secret, and Strake copies none")
	case !s.literal && len(v.Entries) == 1 && strings.HasPrefix(strings.ToLower(v.Entries[0].Key), "fn::"):
		return e.call(v.Entries[0].Key[len("fn::"):], e.evaluate(v.Entries[0].Value, s), at)
	}
	out := e.text(at, v.Text)
	out.Kind = v.Kind
	for _, item := range v.Items {
		out.Items = append(out.Items, e.evaluate(item, s))
	}
	for _, entry := range v.Entries {
		made := &document.Entry{Position: s.place(entry.Position), Key: entry.Key, Value: e.evaluate(entry.Value, s)}
		if !s.literal && strings.Contains(entry.Key, "$") {
			if key := e.interpolate(entry.Key, made.Position); e.gap(key) != "" {
				made.Value = e.unknown(made.Position, "in its key, %s", e.gap(key))
			} else {
				made.Key = key.Text
			}
		}
		out.Entries = append(out.Entries, made)
	}
	return out
}

var (
	interpolation = regexp.MustCompile(`\$\$|\$\{(?:\["(?:[^"\\]|\\.)*"\]|[^}])*\}?`)
	accessor      = regexp.MustCompile(`\["((?:[^"\\]|\\.)*)"\]|\[([0-9]+)\]|([^.\[]+)`)
)

func (e *evaluator) interpolate(text string, at document.Position) *document.Value {
	var pieces []*document.Value
	for rest := text; rest != "" && e.err == nil; {
		span := interpolation.FindStringIndex(rest)
		if span == nil {
			pieces = append(pieces, e.text(at, rest))
			break
		}
		found := rest[span[0]:span[1]]
		pieces, rest = append(pieces, e.text(at, rest[:span[0]])), rest[span[1]:]
		switch e.values++; {
		case e.values > document.MaxValues:
			return e.fail(at, "the input has more than the limit of 100,000 values, with references expanded")
		case found == "$$":
			pieces = append(pieces, e.text(at, "$"))
		case !strings.HasSuffix(found, "}"):
			return e.fail(at, "a ${ is not closed; for the characters themselves, write $${")
		case found == text:
			return e.access(found[2:len(found)-1], at)
		default:
			pieces = append(pieces, e.access(found[2:len(found)-1], at))
		}
	}
	return e.join(pieces, "", at)
}

func (e *evaluator) join(pieces []*document.Value, separator string, at document.Position) *document.Value {
	var texts []string
	size := 0
	for _, piece := range pieces {
		if reason := e.gap(piece); reason != "" {
			return e.unknown(at, "%s", reason)
		}
		if piece.Kind >= document.List {
			return e.unknown(at, "it puts a list or a map into a text")
		}
		if size += len(piece.Text) + len(separator); size > maxText {
			return e.fail(at, "the references expand to more than the limit of 32 MiB of text")
		}
		texts = append(texts, piece.Text)
	}
	return e.text(at, strings.Join(texts, separator))
}

// access returns the value of what stands between ${ and }.
func (e *evaluator) access(expression string, at document.Position) *document.Value {
	var path []string
	for _, match := range accessor.FindAllStringSubmatch(strings.TrimSpace(expression), document.MaxDepth) {
		path = append(path, strings.ReplaceAll(match[1], `\"`, `"`)+match[2]+match[3])
	}
	if len(path) == 0 {
		return e.fail(at, "a ${} names nothing")
	}
	name := e.plainName(path[0])
	if e.open[name] {
		return e.fail(at, "%.80s depends on itself", name)
	}
	e.used[name], e.open[name] = true, true
	defer delete(e.open, name)
	if r := e.resources[name]; r != nil {
		return e.output(name, r, strings.Join(path[1:], "."), at)
	}
	value := e.named(name, at)
	for _, key := range path[1:] {
		value = e.index(value, key, at)
	}
	return value
}

func (e *evaluator) named(name string, at document.Position) *document.Value {
	if v := e.variables[name]; v != nil {
		value := e.evaluate(v, scope{use: at})
		if importer.NamesSecret(name, value.Text) {
			return e.unknown(at, "%.80s seems to hold a secret, and Strake copies none", name)
		}
		return value
	}
	if name == "pulumi" {
		known := &document.Value{Position: at, Kind: document.Map}
		for _, pair := range [][2]string{{"project", e.name}, {"stack", e.stack}, {"cwd", "."}, {"rootDirectory", "."}} {
			if pair[1] != "" {
				known.Entries = append(known.Entries, &document.Entry{Position: at, Key: pair[0], Value: e.text(at, pair[1])})
			}
		}
		return known
	}
	return e.setting(name, at)
}

func (e *evaluator) setting(name string, at document.Position) *document.Value {
	s := e.settings[name]
	switch {
	case s.secret, s.value != nil && importer.NamesSecret(name, s.value.Text):
		return e.unknown(at, "%.80s is a secret, and Strake copies none", name)
	case s.value == nil:
		return e.unknown(at, "%.80s has no value in the program or its stack's file", name)
	}
	value := e.evaluate(s.value, scope{use: at, literal: true})
	// `pulumi config set` stores a list as its JSON.
	if s.structured && value.Kind == document.String {
		if doc := document.Parse([]byte(value.Text)); len(doc.Mistakes) == 0 {
			return e.evaluate(doc.Root, scope{use: at, literal: true})
		}
	}
	return value
}

// output returns a property of a resource. Only a resource that exists already has any that are known.
func (e *evaluator) output(name string, resource *document.Value, property string, at document.Position) *document.Value {
	if existing := part(resource, "get"); part(existing, "id") != nil {
		id, state := part(existing, "id"), part(existing, "state")
		switch kind := kindOf(textOf(part(resource, "type"))); {
		case kind == roleKind && property == "" && part(state, "arn") != nil:
			return e.evaluate(part(state, "arn"), scope{use: at})
		case part(state, property) != nil:
			return e.evaluate(part(state, property), scope{use: at})
		case property == "", property == "id", property == "arn" && strings.HasPrefix(id.Text, "arn:"), property == "name" && kind == profileKind:
			return e.evaluate(id, scope{use: at})
		}
	}
	reason := fmt.Sprintf("%.80s is known only once Pulumi has run", strings.TrimSuffix(name+"."+property, "."))
	return e.refer(at, reference{reason, name, property})
}

func (e *evaluator) index(v *document.Value, key string, at document.Position) *document.Value {
	if r, ok := e.references[v]; ok {
		r.property = strings.TrimPrefix(r.property+"."+key, ".")
		return e.refer(at, r)
	}
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v.Items) {
		return v.Items[i]
	}
	if i := slices.IndexFunc(v.Entries, func(entry *document.Entry) bool { return entry.Key == key }); i >= 0 {
		return v.Entries[i].Value
	}
	return e.unknown(at, "the part %.80s of what it refers to is not known offline", key)
}

// call applies a function, whose name may be in any case.
func (e *evaluator) call(name string, argument *document.Value, at document.Position) *document.Value {
	pair := argument.Items
	switch function := strings.ToLower(name); {
	case function == "secret":
		return e.unknown(at, "it is a secret, and Strake copies none")
	case function == "invoke":
		result := e.lookUp(textOf(part(argument, "function")), part(argument, "arguments"), at)
		if key := part(argument, "return"); key != nil {
			return e.index(result, key.Text, at)
		}
		return result
	case strings.Contains(name, ":"):
		return e.lookUp(name, argument, at)
	case function == "select" && len(pair) == 2 && e.gap(pair[0]) == "":
		return e.index(pair[1], pair[0].Text, at)
	case e.gap(argument) != "":
		return e.unknown(at, "%s", e.gap(argument))
	case function == "join" && len(pair) == 2 && pair[1].Kind == document.List:
		return e.join(pair[1].Items, pair[0].Text, at)
	case function == "split" && len(pair) == 2:
		list := &document.Value{Position: at, Kind: document.List}
		for _, piece := range strings.SplitN(pair[1].Text, pair[0].Text, document.MaxValues+1) {
			list.Items = append(list.Items, e.evaluate(&document.Value{Kind: document.String, Text: piece}, scope{use: at, literal: true}))
		}
		return list
	case function == "join", function == "split", function == "select":
		return e.fail(at, "fn::%s takes a list of two values", function)
	}
	return e.transform(name, argument, at)
}

// transform applies a function of one value that is known.
func (e *evaluator) transform(name string, argument *document.Value, at document.Position) *document.Value {
	switch function := strings.ToLower(name); {
	case function == "tojson":
		data, _ := json.Marshal(plain(argument)) // It was read from YAML.
		return e.text(at, string(data))
	case function == "tobase64" && importer.IsSecret("", argument.Text):
		return e.unknown(at, importer.SecretReason)
	case function == "tobase64":
		return e.text(at, base64.StdEncoding.EncodeToString([]byte(argument.Text)))
	case function == "frombase64":
		data, err := base64.StdEncoding.DecodeString(argument.Text)
		if err != nil {
			return e.fail(at, "fn::fromBase64 is given a text that is not base64")
		}
		return e.text(at, string(data))
	case function == "readfile":
		text, err := e.readFile(filepath.FromSlash(argument.Text))
		if err != nil {
			return e.unknown(at, "%v", err)
		}
		return e.text(at, text)
	}
	return e.unknown(at, "Strake does not work out fn::%.80s", name)
}

// lookUp knows the two lookups that Strake makes itself: the default VPC, and all of a VPC's subnets.
func (e *evaluator) lookUp(function string, arguments *document.Value, at document.Position) *document.Value {
	r := reference{reason: fmt.Sprintf("%.80s needs a call to the cloud", function)}
	filters := part(arguments, "filters")
	switch kind, alone := kindOf(function), arguments != nil && len(arguments.Entries) == 1; {
	case kind == "aws:ec2:getVpc" && part(arguments, "id") != nil:
		return &document.Value{Position: at, Kind: document.Map, Entries: []*document.Entry{{Position: at, Key: "id", Value: part(arguments, "id")}}}
	case kind == "aws:ec2:getVpc" && strings.EqualFold(textOf(part(arguments, "default")), "true"):
		r.target = defaultVPC
	case kind == "aws:ec2:getSubnetIds" && alone,
		kind == "aws:ec2:getSubnets" && alone && filters != nil && len(filters.Items) == 1 && textOf(part(filters.Items[0], "name")) == "vpc-id":
		r.target = allSubnets
	}
	return e.refer(at, r)
}

// plain returns a value for encoding/json.
func plain(v *document.Value) any {
	switch v.Kind {
	case document.Null:
		return nil
	case document.List:
		items := []any{}
		for _, item := range v.Items {
			items = append(items, plain(item))
		}
		return items
	case document.Map:
		entries := map[string]any{}
		for _, entry := range v.Entries {
			entries[entry.Key] = plain(entry.Value)
		}
		return entries
	}
	if raw := json.RawMessage(strings.ToLower(v.Text)); v.Kind != document.String && json.Valid(raw) {
		return raw
	}
	return v.Text
}
