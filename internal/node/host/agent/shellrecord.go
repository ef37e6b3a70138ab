package agent

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Before strake-node, a record was a file of bash assignments: data had the JSON, and check and verify had scripts.
// Such a record stays until its part next changes, and its scripts verify and undo the part.

// ShellChecks are the scripts of such a record. Verify prints what is wrong.
type ShellChecks struct {
	Check  string `json:"check,omitempty"`
	Verify string `json:"verify,omitempty"`
}

// unwrapShellRecord returns a record's JSON, with its checks if it is in the old form.
func unwrapShellRecord(content string) (string, *ShellChecks) {
	if !strings.HasPrefix(content, "data=") {
		return content, nil
	}
	values := map[string]string{}
	for content != "" {
		var name string
		name, content, _ = strings.Cut(content, "=")
		values[name], content = unquoteLine(content)
	}
	return values["data"], &ShellChecks{Check: values["check"], Verify: values["verify"]}
}

// unquoteLine reads up to the first line break that is outside single quotes.
func unquoteLine(text string) (value, rest string) {
	var out strings.Builder
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\'':
			quoted = !quoted
		case !quoted && c == '\n':
			return out.String(), text[i+1:]
		case !quoted && c == '\\' && i+1 < len(text):
			i++
			out.WriteByte(text[i])
		default:
			out.WriteByte(c)
		}
	}
	return out.String(), ""
}

const strictShell = "set -euo pipefail\n"

func (s ShellChecks) failure(ctx context.Context) string {
	var out bytes.Buffer
	if s.Verify != "" && (script{text: strictShell + "shopt -s nullglob\n" + s.Verify, stdout: &out}).run(ctx) != nil {
		first, _, _ := strings.Cut(out.String(), "\n")
		return cmp.Or(first, checkFails)
	}
	if s.Check != "" && (script{text: strictShell + s.Check}).run(ctx) != nil {
		return checkFails
	}
	return ""
}

func undoShellRecord(ctx context.Context, call *rpc.Call, key, undo string) error {
	switch {
	case undo == "":
		return nil
	case key == "swap%2F":
		// This script alone called functions that were not stored with it.
		_, err := call.Invoke(ctx, RestoreSwap.With(rpc.None{}))
		return err
	}
	return logged("the undo script", func(log *os.File) error { return script{text: strictShell + undo, stderr: log}.run(ctx) })
}
