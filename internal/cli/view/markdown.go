package view

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// mostMarkdown is the room for each block. A comment on GitHub holds 65,536 characters.
const mostMarkdown = 20_000

var (
	backquotes = regexp.MustCompile("`+")
	// signed matches the indent before a sign, which colours its line in a diff only from the first column.
	signed = regexp.MustCompile(`(?m)^  ([-+~±] )`)
)

// Markdown prints a plan for a pull request. notes are lines that follow its summary, such as those on its cost. All text
// that may come from a file or a cluster stands in code blocks, where it is only text.
func (s Screen) Markdown(plan *engine.Plan, notes []string) {
	if plan.Empty() {
		s.Linef("### No changes for %s", plan.Cluster)
	} else {
		var text strings.Builder
		plain := NewScreen(&text)
		plain.Plan(plan)
		summary := plain.summary(plan)
		s.Linef("### %s", strings.TrimSuffix(summary, "."))
		s.codeBlock("diff", signed.ReplaceAllString(strings.TrimSuffix(text.String(), summary+"\n"), "$1"))
	}
	s.codeBlock("text", strings.Join(notes, "\n"))
	if len(plan.Warnings) > 0 {
		s.Linef("\n**Warnings**")
		var list strings.Builder
		for _, warning := range plan.Warnings {
			fmt.Fprintln(&list, wrap("- "+OneLine(warning), 2, 100))
		}
		s.codeBlock("text", list.String())
	}
}

func (s Screen) codeBlock(language, text string) {
	if text = strings.TrimRight(text, "\n"); text == "" {
		return
	}
	if len(text) > mostMarkdown {
		text = text[:strings.LastIndex(text[:mostMarkdown], "\n")+1] + "… and more, which -o json has"
	}
	fence := "```"
	for _, run := range backquotes.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	s.Linef("\n%s%s\n%s\n%[1]s", fence, language, text)
}
