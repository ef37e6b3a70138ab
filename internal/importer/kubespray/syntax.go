package kubespray

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

var (
	ansibleTag = regexp.MustCompile(`(?m)(^\s*-|:) +!(vault|unsafe) `)
	blankYAML  = regexp.MustCompile(`\A(?:\s|#.*|---|\.\.\.)*\z`)
	sectionRow = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	childRow   = regexp.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
	// literal is a Python text, number or truth value, after which Ansible allows a comment.
	literal = regexp.MustCompile(`^(?:"([^"\\]*)"|'([^'\\]*)'|(0|-?[1-9][0-9]*|[0-9]+\.[0-9]+|True|False))\s*(?:#.*)?$`)
)

// parseYAML reads as Ansible does: its own tags are allowed, and of two equal keys the later counts.
func parseYAML(im *importer.Import, file, text string) (*importer.Field, error) {
	doc := document.Parse([]byte(ansibleTag.ReplaceAllStringFunc(text, func(found string) string {
		tag := strings.IndexByte(found, '!')
		return found[:tag] + strings.Repeat(" ", len(found)-tag)
	})))
	if doc.Root == nil {
		last := doc.Mistakes[len(doc.Mistakes)-1]
		return nil, im.Fail(file, last.Position, "%s", last.Message)
	}
	return im.Track(file, doc.Root)
}

// ini builds the value that the same inventory has in YAML.
type ini struct {
	root *document.Value
	maps map[iniKey]*document.Value
	// undeclared holds the groups that are used and have no section of hosts or children.
	undeclared []*document.Entry
	declared   map[string]bool
	values     int
}

type iniKey struct {
	of  *document.Value
	key string
}

// at returns the map at a key, which it adds if need be.
func (p *ini) at(of *document.Value, key string, position document.Position) *document.Value {
	if p.maps[iniKey{of, key}] == nil {
		p.maps[iniKey{of, key}] = &document.Value{Position: position, Kind: document.Map}
		p.set(of, key, position, p.maps[iniKey{of, key}])
	}
	return p.maps[iniKey{of, key}]
}

func (p *ini) set(of *document.Value, key string, position document.Position, value *document.Value) {
	of.Entries = append(of.Entries, &document.Entry{Position: position, Key: key, Value: value})
	p.values++
}

func parseINI(im *importer.Import, file, text string) (*importer.Field, error) {
	p := &ini{
		root: &document.Value{Position: document.Position{Line: 1, Column: 1}, Kind: document.Map},
		maps: map[iniKey]*document.Value{}, declared: map[string]bool{"all": true, "ungrouped": true},
	}
	group, kind, at := "ungrouped", "hosts", document.Position{}
	for whole := range strings.Lines(text) {
		line := strings.TrimSpace(whole)
		indent, _, _ := strings.Cut(whole, line)
		at = document.Position{Line: at.Line + 1, Column: 1 + utf8.RuneCountInString(indent)}
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		var mistake string
		if section := sectionRow.FindStringSubmatch(line); section != nil {
			group, kind = section[1], section[2]
			if kind == "" {
				kind = "hosts"
			}
			mistake = p.section(group, kind, at)
		} else {
			mistake = p.row(p.at(p.at(p.root, group, at), kind, at), kind, line, at)
		}
		if mistake != "" {
			return nil, im.Fail(file, at, "not a valid inventory: %s", mistake)
		}
		if p.values > document.MaxValues {
			return nil, im.Fail(file, at, "the input has more than the limit of 100,000 values")
		}
	}
	for _, use := range p.undeclared {
		// Kubespray's samples list calico-rr without a section, and an empty group changes nothing.
		if !p.declared[use.Key] && canonical(use.Key) != "calico_rr" {
			return nil, im.Fail(file, use.Position, "not a valid inventory: the group %.80s has no section of hosts or children", use.Key)
		}
	}
	return im.Track(file, p.root)
}

func (p *ini) section(group, kind string, at document.Position) (mistake string) {
	switch kind {
	case "hosts", "children":
		p.declared[group] = true
	case "vars":
		p.undeclared = append(p.undeclared, &document.Entry{Position: at, Key: group})
		p.values++
	default:
		return "a section is [GROUP], [GROUP:children] or [GROUP:vars]"
	}
	p.at(p.at(p.root, group, at), kind, at)
	return ""
}

func (p *ini) row(section *document.Value, kind, line string, at document.Position) (mistake string) {
	switch name, value, assigns := strings.Cut(line, "="); {
	case line[0] == '[' && line[len(line)-1] == ']':
		return "a section's name has no spaces"
	case kind == "vars" && !assigns:
		return "a line under [GROUP:vars] is NAME=VALUE"
	case kind == "vars":
		p.set(section, strings.TrimSpace(name), at, iniValue(strings.TrimSpace(value), at))
	case kind == "children" && !childRow.MatchString(line):
		return "a line under [GROUP:children] is the name of one group"
	case kind == "children":
		child := childRow.FindStringSubmatch(line)[1]
		p.at(section, child, at)
		p.undeclared = append(p.undeclared, &document.Entry{Position: at, Key: child})
		p.values++
	default:
		return p.host(section, line, at)
	}
	return ""
}

func (p *ini) host(section *document.Value, line string, at document.Position) (mistake string) {
	words, closed := importer.Words(line)
	switch {
	case !closed:
		return "a quote is not closed"
	case len(words) == 0 || words[0].Text == "" || words[0].Text == "---" || strings.HasSuffix(words[0].Text, ":"):
		return "a host's name is expected here; an inventory in YAML has a name that ends in .yaml"
	}
	host := p.at(section, words[0].Text, at)
	for _, w := range words[1:] {
		name, value, assigns := strings.Cut(w.Text, "=")
		if !assigns {
			return "after a host's name come only NAME=VALUE pairs; put a value with spaces in quotes"
		}
		here := document.Position{Line: at.Line, Column: at.Column + w.Offset}
		p.set(host, name, here, iniValue(value, here))
	}
	return ""
}

// iniValue reads a Python literal, and takes anything else as text. Python's lists and maps are also YAML's.
func iniValue(text string, at document.Position) *document.Value {
	if parts := literal.FindStringSubmatch(text); parts != nil {
		text = parts[1] + parts[2] + parts[3]
	} else if text == "None" {
		return &document.Value{Position: at}
	} else if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "{{") {
		if doc := document.Parse([]byte(text)); len(doc.Mistakes) == 0 {
			return moved(doc.Root, at)
		}
	}
	return &document.Value{Position: at, Kind: document.String, Text: text}
}

func moved(value *document.Value, to document.Position) *document.Value {
	value.Position = to
	for _, item := range value.Items {
		moved(item, to)
	}
	for _, entry := range value.Entries {
		entry.Position = to
		moved(entry.Value, to)
	}
	return value
}
