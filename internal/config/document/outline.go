package document

import (
	"strings"

	"github.com/goccy/go-yaml/token"
)

// The parser takes quadratic time over a map's keys, so it gets those of a long map in runs of this many.
const runLength = 128

// maxTokens is more than any file within the limit of values needs: "key": {}, takes five.
const maxTokens = 5*MaxValues + MaxValues/10

// outline is the rough structure of a document, read from its tokens in one pass. It finds a file that is past a
// limit before the parser spends time and memory on it.
type outline struct {
	// tokens are those of the document's content, without comments.
	tokens []*token.Token
	// runs has inner ones before those that contain them.
	runs []run

	blocks []block
	flows  []token.Type
	// start is the first token of what may turn out to be a key.
	start int
	// values never exceeds the true number.
	values int
	// keyed is whether there was a colon since the last comma or opening bracket.
	keyed bool
}

// block is an indented map or list that is still open.
type block struct {
	column int
	list   bool
	keys   int
	// first is the colon of its first key, and from the start of its present run.
	first *token.Token
	from  int
}

// run is tokens[from:to], whole entries of the map whose first colon is owner. The next key ends before tokens[end].
type run struct {
	owner         *token.Token
	from, to, end int
}

func survey(tokens token.Tokens) (*outline, *Mistake) {
	o := &outline{tokens: make([]*token.Token, 0, len(tokens))}
	var boundary *token.Token
	directive := 0
	for _, t := range tokens {
		switch {
		case t.Type == token.CommentType, t.Position.Line == directive:
		case t.Type == token.DirectiveType && len(o.tokens) == 0:
			directive = t.Position.Line
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			if len(o.tokens) > 0 {
				boundary = t
			}
		case boundary != nil:
			return nil, &Mistake{position(boundary), "a second document starts here, but the file must hold exactly one"}
		default:
			o.fillNull(t)
			if message := o.add(t); message != "" {
				return nil, &Mistake{position(t), message}
			}
		}
	}
	return o, nil
}

// fillNull spells out the null in {a, b:} before the comma or brace. The parser would move all later tokens for each.
func (o *outline) fillNull(next *token.Token) {
	endsEntry := next.Type == token.CollectEntryType || next.Type == token.MappingEndType
	if !endsEntry || len(o.flows) == 0 || o.flows[len(o.flows)-1] != token.MappingStartType {
		return
	}
	last := o.tokens[len(o.tokens)-1]
	bareKey := !o.keyed && last.Indicator != token.FlowCollectionIndicator
	if bareKey {
		o.tokens = append(o.tokens, token.MappingValue(last.Position))
	}
	if bareKey || last.Type == token.MappingValueType {
		null := token.New("null", "", last.Position)
		null.Type = token.ImplicitNullType
		o.tokens = append(o.tokens, null)
	}
}

// add takes the next token, and says what is wrong if the file cannot be read past it.
func (o *outline) add(t *token.Token) string {
	i := len(o.tokens)
	o.tokens = append(o.tokens, t)
	if i > 0 && o.tokens[i-1].Position.Line != t.Position.Line {
		o.start = i
	}

	if i > 0 && o.tokens[i-1].Indicator == token.NodePropertyIndicator && o.tokens[i-1].Type != token.TagType &&
		strings.ContainsRune(t.Origin, maskedBlock) {
		return "not valid YAML: & and * are followed by a name"
	}
	switch t.Type {
	case token.LiteralType, token.FoldedType:
		// lift has already removed every block scalar that is in a valid position.
		return "not valid YAML: | and > cannot start a text here: put it in quotes"
	case token.StringType, token.DoubleQuoteType, token.IntegerType, token.FloatType:
		// The scanner drops such a tab, or the character after the closing quote.
		if strings.Contains(strings.TrimSpace(t.Origin), "\t") {
			return `a tab inside a value must be written as \t, in double quotes`
		}
	case token.SequenceStartType, token.MappingStartType:
		o.flows = append(o.flows, t.Type)
		o.keyed = false
	case token.SequenceEndType, token.MappingEndType:
		if len(o.flows) == 0 {
			return "not valid YAML: this bracket closes nothing"
		}
		o.flows = o.flows[:len(o.flows)-1]
		o.keyed = true
	case token.CollectEntryType:
		if !o.keyed || (len(o.flows) > 0 && o.flows[len(o.flows)-1] == token.SequenceStartType) {
			o.values++
		}
		o.keyed = false
	case token.SequenceEntryType:
		o.values++
		o.open(t.Position.Column, true)
		o.start = i + 1
	case token.MappingValueType:
		o.values++
		o.keyed = true
		if len(o.flows) == 0 && o.start < i {
			o.key(i)
		}
		o.start = i + 1
	}

	switch {
	case len(o.blocks)+len(o.flows) > MaxDepth:
		return tooDeep
	case o.values > MaxValues, len(o.tokens) > maxTokens:
		return tooMany
	}
	return ""
}

// open returns the block that an entry in this column belongs to. A list may share the column of the map around it.
func (o *outline) open(column int, list bool) *block {
	for len(o.blocks) > 0 {
		top := &o.blocks[len(o.blocks)-1]
		if top.column == column && top.list == list {
			return top
		}
		if top.column < column || (top.column == column && list) {
			break
		}
		o.blocks = o.blocks[:len(o.blocks)-1]
	}
	o.blocks = append(o.blocks, block{column: column, list: list})
	return &o.blocks[len(o.blocks)-1]
}

func (o *outline) key(colon int) {
	b := o.open(o.tokens[o.start].Position.Column, false)
	switch {
	case b.keys == 0:
		b.first = o.tokens[colon]
	case b.keys == 1:
		b.from = o.start
	case b.keys%runLength == 1:
		o.runs = append(o.runs, run{owner: b.first, from: b.from, to: o.start, end: colon + 1})
		b.from = o.start
	}
	b.keys++
}
