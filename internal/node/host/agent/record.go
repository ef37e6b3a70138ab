package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const partsDir = Dir + "/parts"

// Record is what a host keeps of a part, in a file that is named by the part's key.
type Record struct {
	// Digest covers the part's settings. It is empty from the start of an apply until its end.
	Digest string            `json:"digest,omitempty"`
	Needs  []string          `json:"needs,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
	Files  []FileRecord      `json:"files,omitempty"`
	Units  []string          `json:"units,omitempty"`
	// Script is the digest of a user's script, and Check is the text of a user's check.
	Script   string           `json:"script,omitempty"`
	Check    string           `json:"check,omitempty"`
	Verify   []rpc.Invocation `json:"verify,omitempty"`
	Teardown []rpc.Invocation `json:"teardown,omitempty"`
	// RebootedFor is set in an unfinished record, to the digest of the settings whose script has run and has rebooted the host.
	RebootedFor string `json:"rebootedFor,omitempty"`
	// Undo is the bash that removes a part which an earlier release set up.
	Undo string `json:"undo,omitempty"`

	// The rest is not stored: Observe adds it.

	// Shell is set for a record in the form of earlier releases.
	Shell *ShellChecks `json:"shell,omitempty"`
	// Failure says why the part's checks fail.
	Failure string `json:"failure,omitempty"`
}

// FileRecord describes a file or a link as a part wrote it.
type FileRecord struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256,omitempty"`
	// Mode is in octal, as chmod takes it.
	Mode  string `json:"mode,omitempty"`
	Owner string `json:"owner,omitempty"`
	Link  string `json:"link,omitempty"`
}

// Paths lists the record's files.
func (r Record) Paths() []string {
	paths := make([]string, len(r.Files))
	for i, file := range r.Files {
		paths[i] = file.Path
	}
	return paths
}

func readRecords() (map[string]Record, error) {
	entries, err := os.ReadDir(partsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	records := map[string]Record{}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		content, err := system.ReadOptional(filepath.Join(partsDir, entry.Name()))
		if err != nil {
			return nil, err
		}
		records[entry.Name()] = parseRecord(content)
	}
	return records, nil
}

// parseRecord takes a damaged record for an unfinished one, so that the next apply replaces it.
func parseRecord(content string) (r Record) {
	content, shell := unwrapShellRecord(content)
	if json.Unmarshal([]byte(content), &r) != nil {
		return Record{}
	}
	r.Shell = shell
	return r
}

func saveRecord(key string, r Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// Earlier releases run a record as bash. With these two escaped, they fail on it and run none of a user's text.
	escaped := strings.NewReplacer("$", `\u0024`, "`", `\u0060`).Replace(string(data))
	return system.WriteFile(filepath.Join(partsDir, key), []byte(escaped+"\n"), 0o600)
}

// failure returns one line on why the part's checks fail, if they do.
func (r Record) failure(ctx context.Context, call *rpc.Call) string {
	if r.Shell != nil {
		return r.Shell.failure(ctx)
	}
	if err := invokeAll(ctx, call, r.Verify); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		return first
	}
	if runCheck(ctx, r.Check, nil) != nil {
		return checkFails
	}
	return ""
}

const checkFails = "its check fails"

func invokeAll(ctx context.Context, call *rpc.Call, invocations []rpc.Invocation) error {
	for _, invocation := range invocations {
		if _, err := call.Invoke(ctx, invocation); err != nil {
			return err
		}
	}
	return nil
}
