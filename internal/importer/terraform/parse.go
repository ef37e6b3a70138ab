// Package terraform reads Terraform's language for the importers: variable files, and as much of a configuration as
// can be worked out offline.
package terraform

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/secret"
)

// maxTokens is more than a file within the limit of values needs.
const maxTokens = 6 * document.MaxValues

func position(r hcl.Range) document.Position {
	return document.Position{Line: r.Start.Line, Column: r.Start.Column}
}

func parse(im *importer.Import, file, text string) (*hclsyntax.Body, error) {
	if err := checkLimits(im, file, text); err != nil {
		return nil, err
	}
	parsed, diagnostics := hclsyntax.ParseConfig([]byte(text), file, hcl.InitialPos)
	if diagnostics.HasErrors() {
		return nil, fail(im, "not valid HCL", diagnostics)
	}
	return parsed.Body.(*hclsyntax.Body), nil
}

// fail reports the first diagnostic, since the others tend to follow from it.
func fail(im *importer.Import, what string, diagnostics hcl.Diagnostics) error {
	first := diagnostics[0]
	at := *cmp.Or(first.Subject, &hcl.Range{})
	return im.Fail(at.Filename, position(at), "%s: %s. %s", what, first.Summary, echo.ReplaceAllStringFunc(first.Detail, func(word string) string {
		if first.Summary == "Attribute redefined" || strings.HasPrefix(first.Summary, "Unsupported") || strings.Contains(first.Summary, "function") {
			return word
		}
		return secret.Mask
	}))
}

// echo matches where HCL quotes a word, which in all but the errors about names may be part of a value.
var echo = regexp.MustCompile(`"[^"]*\w[^"]*"`)

// checkLimits comes before the parser, which recurses without a bound. The scanner cannot be interrupted, so it gets
// ever longer beginnings of the text.
func checkLimits(im *importer.Import, file, text string) error {
	for end := 0; end < len(text); {
		end += stride(text[end:])
		tokens, _ := hclsyntax.LexConfig([]byte(text[:end]), file, hcl.InitialPos)
		if at := tooDeep(tokens); at != nil {
			return im.Fail(file, position(*at), "the nesting is deeper than the limit of 64 levels")
		}
		if len(tokens) > maxTokens {
			return im.Fail(file, position(tokens[maxTokens].Range), tooMany)
		}
	}
	return nil
}

const tooMany = "the input has more than the limit of 100,000 values"

// stride returns the length of a beginning of text that has no more than about maxTokens tokens.
func stride(text string) int {
	tokens, inWord := 0, false
	for i, r := range text {
		letter := r < unicode.MaxASCII && unicode.IsLetter(r)
		if r != ' ' && (!letter || !inWord) {
			tokens++
		}
		if inWord = letter; tokens > maxTokens+1 {
			return i
		}
	}
	return len(text)
}

// tooDeep counts brackets, and operators too, since each nests the rest of its expression.
func tooDeep(tokens hclsyntax.Tokens) *hcl.Range {
	type level struct {
		lines     bool
		operators int
	}
	levels, depth, directives := []level{{lines: true}}, 0, 0
	for i, token := range tokens {
		top := &levels[len(levels)-1]
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			levels, depth = append(levels, level{lines: token.Type == hclsyntax.TokenOBrace}), depth+1
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			if len(levels) > 1 {
				levels, depth = levels[:len(levels)-1], depth-1-top.operators
			}
		case hclsyntax.TokenComma, hclsyntax.TokenNewline, hclsyntax.TokenComment:
			if token.Type == hclsyntax.TokenComma || top.lines && strings.HasSuffix(string(token.Bytes), "\n") {
				depth, top.operators = depth-top.operators, 0
			}
		case hclsyntax.TokenIdent:
			if i > 0 && tokens[i-1].Type == hclsyntax.TokenTemplateControl {
				directives = max(0, directives+map[string]int{"if": 1, "for": 1, "endif": -1, "endfor": -1}[string(token.Bytes)])
			}
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenQuestion:
			top.operators, depth = top.operators+1, depth+1
		}
		if depth+directives > document.MaxDepth {
			return &token.Range
		}
	}
	return nil
}

// attributes returns a body's in the file's order.
func attributes(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return a.SrcRange.Start.Byte - b.SrcRange.Start.Byte
	})
}

// Variables reads a .tfvars or .tfvars.json file.
func Variables(im *importer.Import, file, text string) (*importer.Field, error) {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		root, err := im.ParseYAML(file, text)
		// This is how Terraform's JSON has comments.
		root.Get("//").Use()
		return root, err
	}
	body, err := parse(im, file, text)
	if err != nil {
		return nil, err
	}
	if len(body.Blocks) > 0 {
		return nil, im.Fail(file, position(body.Blocks[0].TypeRange), "a file of variables has only NAME = VALUE, and this is a block")
	}
	m := &Module{im: im}
	root := m.body(body, nil)
	if m.err != nil {
		return nil, m.err
	}
	return im.Track(file, root)
}
