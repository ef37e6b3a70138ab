package document

import (
	"errors"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// syntax is a parsed document.
type syntax struct {
	root ast.Node
	// blocks are the texts of the block scalars.
	blocks []string
	// runs holds the entries that were parsed apart from their map, by the colon of the entry that they follow.
	runs map[*token.Token][]*ast.MappingValueNode
}

func parse(text string) (*syntax, *Mistake) {
	lifted, blocks, fatal := lift(text)
	if fatal != nil {
		return nil, fatal
	}
	o, fatal := lex(mask(lifted))
	if fatal != nil {
		return nil, fatal
	}
	if len(o.tokens) == 0 {
		return nil, &Mistake{top, empty}
	}
	alignValues(text, o.tokens)
	defer hideKeys(o.tokens)()

	s := &syntax{blocks: blocks, runs: map[*token.Token][]*ast.MappingValueNode{}}
	for _, r := range o.runs {
		// The next key goes along, so that the last entry ends as it does in the file.
		node, fatal := parseTokens(o.tokens[r.from:r.end])
		if fatal != nil {
			return nil, fatal
		}
		entries, ok := node.(*ast.MappingNode)
		if !ok {
			return nil, syntaxMistake(o.tokens[r.from], "a key is expected here")
		}
		s.runs[r.owner] = append(s.runs[r.owner], entries.Values[:len(entries.Values)-1]...)
		clear(o.tokens[r.from:r.to])
	}
	s.root, fatal = parseTokens(o.tokens)
	return s, fatal
}

func parseTokens(tokens []*token.Token) (ast.Node, *Mistake) {
	tokens = slices.DeleteFunc(slices.Clone(tokens), func(t *token.Token) bool { return t == nil })
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if located := yaml.Error(nil); errors.As(err, &located) {
		return nil, syntaxMistake(located.GetToken(), located.GetMessage())
	}
	if err != nil {
		return nil, syntaxMistake(nil, err.Error())
	}
	return file.Docs[0].Body, nil
}

// hideKeys empties the keys until the function that it returns is called. The parser stores the whole path with every
// value, which under long keys would take gigabytes.
func hideKeys(tokens []*token.Token) (restore func()) {
	type key struct {
		token *token.Token
		text  string
	}
	var keys []key
	for i, t := range tokens {
		beforeColon := i+1 < len(tokens) && tokens[i+1].Type == token.MappingValueType
		if beforeColon || (i > 0 && tokens[i-1].Type == token.MappingKeyType) {
			keys = append(keys, key{t, t.Value})
			t.Value = ""
		}
	}
	return func() {
		for _, k := range keys {
			k.token.Value = k.text
		}
	}
}

// alignValues corrects the column of each unquoted value that ends a line: the scanner adds the spaces after it.
func alignValues(text string, tokens []*token.Token) {
	if !strings.Contains(text, " \n") {
		return
	}
	line, number := "", 0
	for i, t := range tokens {
		last := i+1 == len(tokens) || tokens[i+1].Position.Line != t.Position.Line
		if !last || t.Indicator != token.NotIndicator {
			continue
		}
		for ; number < t.Position.Line; number++ {
			line, text, _ = strings.Cut(text, "\n")
		}
		if before, ok := strings.CutSuffix(strings.TrimRight(line, " "), unmask(t.Value)); ok {
			t.Position.Column = min(t.Position.Column, len([]rune(before))+1)
		}
	}
}
