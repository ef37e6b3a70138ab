package host

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"unique"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
)

// record is what a host keeps of a Part, in Dir/parts under the part's key.
type record struct {
	// Digest covers all that the part does. It is empty from the start of an apply until its end.
	Digest string            `json:"digest,omitempty"`
	Needs  []string          `json:"needs,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
	Files  []fileRecord      `json:"files,omitempty"`
	Units  []string          `json:"units,omitempty"`
	// Script is the digest of the script.
	Script string `json:"script,omitempty"`
	Undo   string `json:"undo,omitempty"`

	// failure says why the part's checks failed when the facts were read.
	failure string
}

type fileRecord struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Owner  string `json:"owner,omitempty"`
	Link   string `json:"link,omitempty"`
}

// key names a part's record. It leaves the node's name out, so that a renamed node keeps its records.
func key(address engine.Address, node string) string {
	words := strings.Split(string(address), "/")
	if len(words) > 1 && words[1] == node {
		words[1] = ""
	}
	return url.QueryEscape(strings.Join(words, "/"))
}

// addressOf is the reverse of key.
func addressOf(key, node string) engine.Address {
	text, _ := url.QueryUnescape(key)
	words := strings.Split(text, "/")
	if len(words) > 1 && words[1] == "" {
		words[1] = node
	}
	return engine.Address(strings.Join(words, "/"))
}

func sum(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

func (f File) record() fileRecord {
	if f.Link != "" {
		return fileRecord{Path: f.Path, Link: f.Link}
	}
	// The special bits may come as fs.FileMode has them, or as chmod does.
	mode := f.Mode & 0o7777
	if f.Mode == 0 && !f.exactMode {
		mode = 0o644
	}
	for flag, bit := range map[fs.FileMode]fs.FileMode{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if f.Mode&flag != 0 {
			mode |= bit
		}
	}
	return fileRecord{Path: f.Path, SHA256: sum(f.Content), Mode: fmt.Sprintf("%o", uint32(mode)), Owner: cmp.Or(f.Owner, "root:root")}
}

func (p Part) record(node string) record {
	r := record{Fields: p.Fields, Units: slices.Concat(p.Units, p.Enable), Script: sum([]byte(p.Script)), Undo: p.Undo}
	for _, need := range p.Needs {
		r.Needs = append(r.Needs, key(need, node))
	}
	for _, file := range p.Files {
		r.Files = append(r.Files, file.record())
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %q %q %q %q", p.Fields, r.Files, p.Packages, p.Units, p.Enable, []string{p.Script, p.Check, p.Undo, p.verify})
	r.Digest = hex.EncodeToString(digest.Sum(nil))
	return r
}

func (r record) paths() []string {
	paths := make([]string, len(r.Files))
	for i, file := range r.Files {
		paths[i] = file.Path
	}
	return paths
}

// unfinished is the record for the time in which r takes the place of old. It lists all that either may have left.
func (r record) unfinished(old record) record {
	both := record{Needs: r.Needs, Fields: old.Fields, Units: sortedSet(r.Units, old.Units), Undo: cmp.Or(r.Undo, old.Undo)}
	for _, path := range sortedSet(r.paths(), old.paths()) {
		both.Files = append(both.Files, fileRecord{Path: path})
	}
	return both
}

// text is the record's file: assignments that the facts script reads. It verifies only a finished part.
func (r record) text(p Part) string {
	data, _ := json.Marshal(r) // It holds only strings.
	text := "data=" + remote.Quote(string(data)) + "\n"
	if r.Digest == "" {
		return text
	}
	return text + fmt.Sprintf("files=(%s)\nunits=(%s)\ncheck=%s\nverify=%s\n",
		remote.Quote(r.paths()...), remote.Quote(r.Units...), remote.Quote(p.Check), remote.Quote(p.verify))
}

func (f *Facts) recorded(key string) bool { _, ok := f.records[key]; return ok }

// record is zero for a part that has none. A damaged one passes for unfinished, so the next apply replaces it.
func (f *Facts) record(key string) (r record) {
	if !f.recorded(key) {
		return r
	}
	data, rest, _ := strings.Cut(f.records[key].Value(), "\n")
	if json.Unmarshal([]byte(data), &r) != nil {
		return record{}
	}
	r.failure, _, _ = strings.Cut(rest, "\n")
	return r
}

// fileState is a recorded file as it is now.
type fileState struct {
	sha256, mode, link string
	// user and group hold a name and a number.
	user, group [2]string
}

func parseFiles(links, modes, hashes string) map[string]unique.Handle[fileState] {
	files := map[string]unique.Handle[fileState]{}
	for f := range slices.Chunk(zeroTerminated(links), 2) {
		files[shared(f[0])] = unique.Make(fileState{link: f[len(f)-1]})
	}
	sums := map[string]string{}
	for _, line := range zeroTerminated(hashes) {
		hash, path, _ := strings.Cut(line, "  ")
		sums[path] = hash
	}
	for f := range slices.Chunk(zeroTerminated(modes), 6) {
		if len(f) == 6 {
			files[shared(f[0])] = unique.Make(fileState{sha256: sums[f[0]], mode: f[1], user: [2]string(f[2:4]), group: [2]string(f[4:6])})
		}
	}
	return files
}

func zeroTerminated(text string) []string {
	words := strings.Split(text, "\x00")
	return words[:len(words)-1]
}

type unitState struct{ active, enabled bool }

func parseUnits(names, shown string) (map[string]unitState, error) {
	units := map[string]unitState{}
	states := strings.Split(strings.TrimSpace(shown), "\n\n")
	asked := zeroTerminated(names)
	if len(asked) > 0 && len(asked) != len(states) {
		return nil, errors.New("systemctl did not describe each of " + strings.Join(asked, ", "))
	}
	for i, name := range asked {
		units[shared(name)] = parseUnit(properties(states[i]))
	}
	return units, nil
}

func parseUnit(u map[string]string) unitState {
	// A job that ends when it is done is never active for long.
	done := u["Type"] == "oneshot" && u["RemainAfterExit"] == "no" && u["Result"] == "success"
	return unitState{
		active: done || u["ActiveState"] == "active" || u["ActiveState"] == "reloading",
		// Those after the first have nothing to enable.
		enabled: slices.Contains([]string{"enabled", "static", "indirect", "generated", "alias"}, u["UnitFileState"]),
	}
}
