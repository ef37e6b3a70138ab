package script

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/strake-k8s/strake/internal/secret"
)

const (
	unknownCommand = "runs a command that may take a credential"
	writesText     = "writes or passes on a text that may be a credential"
	setsVariable   = "gives a variable a value that may be a credential"
)

// The places that a command's output goes to, beside files.
const (
	toLog     = "/dev/stdout"
	toProgram = "|"
)

// expansion stands in a word for a variable or a command's output, which is not in the script.
const expansion = "$"

type checker struct {
	depth int
	doubt *Doubt
}

func shell(text string, depth int) *Doubt {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(text), "")
	if err != nil {
		broken, _ := errors.AsType[syntax.ParseError](err)
		return &Doubt{max(int(broken.Pos.Line()), 1), unreadable}
	}
	c := checker{depth: depth}
	c.walk(file, []string{toLog})
	return c.doubt
}

func (c *checker) unless(safe bool, at syntax.Node, reason string) {
	if !safe {
		c.doubt = cmp.Or(c.doubt, &Doubt{int(at.Pos().Line()), reason})
	}
}

// walk checks all below a node, whose output goes to the given places.
func (c *checker) walk(root syntax.Node, output []string) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if node == root || c.doubt != nil {
			return c.doubt == nil
		}
		switch n := node.(type) {
		case *syntax.Stmt:
			c.statement(n, output)
			return false
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.FuncDecl, *syntax.CoprocClause:
			c.walk(n, []string{toProgram})
			return false
		case *syntax.BinaryCmd:
			if n.Op == syntax.Pipe || n.Op == syntax.PipeAll {
				c.statement(n.X, teeFiles(n.Y))
				c.statement(n.Y, output)
				return false
			}
		default:
			c.node(node)
		}
		return true
	})
}

// node checks the text that a script has outside its commands.
func (c *checker) node(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.Comment:
		c.unless(isProse(n.Text), n, mayBeSecret)
	case *syntax.Assign:
		c.unless(n.Name != nil && isSetting(n.Name.Value, literal(n.Value)) || n.Name == nil && isFlag(literal(n.Value)), n, setsVariable)
	case *syntax.ArrayElem:
		c.unless(isData(literal(n.Value)), n, setsVariable)
	case *syntax.ParamExp:
		if n.Exp != nil && n.Param != nil {
			c.unless(isSetting(n.Param.Value, literal(n.Exp.Word)), n, setsVariable)
		}
		c.unless(n.Repl == nil || isData(literal(n.Repl.With)), n, setsVariable)
	case *syntax.WordIter:
		c.unless(!secret.Named(n.Name.Value) && isProse(strings.Join(literals(n.Items), " ")), n, setsVariable)
	case *syntax.CaseItem:
		c.unless(isProse(strings.Join(literals(n.Patterns), " ")), n, mayBeSecret)
	case *syntax.BinaryTest:
		for _, side := range []syntax.TestExpr{n.X, n.Y} {
			word, _ := side.(*syntax.Word)
			c.unless(isProse(literal(word)), n, mayBeSecret)
		}
	}
}

func (c *checker) statement(s *syntax.Stmt, output []string) {
	var files, input []string
	for _, r := range s.Redirs {
		switch {
		case r.Hdoc != nil:
			input = append(input, literal(r.Hdoc))
		case r.Op == syntax.WordHdoc:
			input = append(input, literal(r.Word))
		case r.Op == syntax.RdrAll || r.Op == syntax.AppAll, (r.Op == syntax.RdrOut || r.Op == syntax.AppOut || r.Op == syntax.RdrClob) && (r.N == nil || r.N.Value == "1"):
			files = append(files, literal(r.Word))
		case r.Op == syntax.DplOut && !slices.Contains([]string{"1", "2", "-"}, literal(r.Word)):
			files = append(files, toProgram)
		}
	}
	if files != nil {
		output = files
	}
	words := arguments(s)
	for _, text := range input {
		to := teeFiles(s)
		if slices.Equal(words, []string{"cat"}) {
			to = output
		}
		c.unless(mayWrite(text, to, c.depth), s, writesText)
	}
	if len(words) > 0 {
		reason := c.command(words[0], words[1:], output)
		c.unless(reason == "", s, reason)
	}
	c.walk(s, output)
}

// command returns the reason to doubt a command, or "".
func (c *checker) command(program string, args, output []string) string {
	reason, safe := unknownCommand, false
	switch name := path.Base(program); {
	case name == "echo" || name == "printf":
		text := strings.Join(slices.DeleteFunc(slices.Clone(args), isEchoOption), " ")
		reason, safe = writesText, mayWrite(escapes.Replace(text), output, c.depth)
	case name == "sed":
		reason, safe = writesText, mayEdit(args, output)
	case name == "curl" || name == "wget":
		safe = isPlainDownload(args)
	case (name == "sh" || name == "bash") && len(args) == 2 && args[0] == "-c":
		safe = len(output) == 1 && output[0] == toLog && check(args[1], c.depth+1, shell) == nil
	case slices.Contains(readsText, name):
		safe = isProse(strings.Join(args, " ")) && (output[0] == toProgram || holdSettings(output))
	case name == "exec" && len(args) == 0:
		// All later output goes there too.
		reason, safe = writesText, output[0] == expansion || holdSettings(output)
	case takesNames(name, args):
		reason, safe = mayBeSecret, isArgument(strings.Join(args, " "))
	default:
		safe = isProse(program) && !slices.ContainsFunc(args, func(arg string) bool { return !isFlag(arg) && !isLocation(arg) })
	}
	if safe {
		return ""
	}
	return reason
}

// arguments returns the words of a simple command, without sudo and its like.
func arguments(s *syntax.Stmt) []string {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok {
		return nil
	}
	words := literals(call.Args)
	for len(words) > 1 && slices.Contains([]string{"sudo", "exec", "nohup", "command"}, words[0]) && !strings.HasPrefix(words[1], "-") {
		words = words[1:]
	}
	return words
}

// teeFiles returns where a statement's input ends up: in files if it is tee, or else in a program.
func teeFiles(s *syntax.Stmt) []string {
	if words := slices.DeleteFunc(arguments(s), isFlag); len(words) > 1 && words[0] == "tee" {
		return words[1:]
	}
	return []string{toProgram}
}

func literals(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = literal(word)
	}
	return texts
}

// literal returns a word without its quotes, and with a stand-in for each expansion.
func literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	var text strings.Builder
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text.WriteString(p.Value)
		case *syntax.SglQuoted:
			text.WriteString(p.Value)
		case *syntax.DblQuoted:
			text.WriteString(literal(&syntax.Word{Parts: p.Parts}))
		default:
			text.WriteString(expansion)
		}
	}
	return text.String()
}
