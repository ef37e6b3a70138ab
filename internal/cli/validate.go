package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/config"
)

// validation is the JSON output of validate.
type validation struct {
	FormatVersion int         `json:"formatVersion"`
	OK            bool        `json:"ok"`
	Files         []validated `json:"files"`
}

type validated struct {
	File     string    `json:"file"`
	OK       bool      `json:"ok"`
	Warnings []string  `json:"warnings"`
	Errors   []mistake `json:"errors"`
}

type mistake struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
}

func (inv *invocation) validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "validate", Short: "Check cluster files or Karpenter manifests, offline; give -f for each", Args: cobra.NoArgs,
		Annotations: map[string]string{takesManyFiles: ""},
	}
	format := outputFlag(command, "text", "json")
	command.RunE = func(*cobra.Command, []string) (err error) {
		files := inv.files.given
		if len(files) == 0 {
			files = []string{inv.file}
		}
		result := validation{FormatVersion: reportFormatVersion}
		for _, inv.file = range files {
			result.Files = append(result.Files, inv.validate(format.value == "text"))
		}
		if result.OK = !slices.ContainsFunc(result.Files, func(v validated) bool { return !v.OK }); format.value == "json" {
			err = inv.print(toJSON(result))
		}
		if err == nil && !result.OK {
			return errReported
		}
		return err
	}
	return command
}

// validate checks one file, and reports its problems on stderr.
func (inv *invocation) validate(text bool) validated {
	warnings, err := inv.app().Validate()
	result := validated{File: inv.file, OK: err == nil, Warnings: append([]string{}, warnings...), Errors: []mistake{}}
	for _, warning := range warnings {
		inv.err.Warning(inv.file + ": " + warning)
	}
	if err == nil {
		if text {
			inv.out.Linef("%s is valid.", inv.file)
		}
		return result
	}
	inv.report(err)
	diagnostics, inFile := errors.AsType[config.Diagnostics](err)
	if !inFile {
		diagnostics = config.Diagnostics{{Message: err.Error()}}
	}
	for _, d := range diagnostics {
		result.Errors = append(result.Errors, mistake{File: d.File, Line: d.Line, Column: d.Column, Message: inv.redactor.Redact(d.Message)})
	}
	return result
}
