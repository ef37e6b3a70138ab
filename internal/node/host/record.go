package host

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
)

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

func (f File) record() agent.FileRecord {
	if f.Link != "" {
		return agent.FileRecord{Path: f.Path, Link: f.Link}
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
	return agent.FileRecord{Path: f.Path, SHA256: sum(f.Content), Mode: fmt.Sprintf("%o", uint32(mode)), Owner: cmp.Or(f.Owner, "root:root")}
}

func (p Part) record(node string) agent.Record {
	r := agent.Record{
		Fields: p.Fields, Units: slices.Concat(p.Units, p.Enable), Script: sum([]byte(p.Script)), Check: p.Check,
		Verify: p.Verify, Teardown: p.Teardown,
	}
	for _, need := range p.Needs {
		r.Needs = append(r.Needs, key(need, node))
	}
	for _, file := range p.Files {
		r.Files = append(r.Files, file.record())
	}
	r.Digest = p.digest(r.Files)
	return r
}

// digest covers the part's settings, and not which of strake-node's methods apply or verify them. So a release that
// adds or renames a step restarts nothing on running hosts.
func (p Part) digest(files []agent.FileRecord) string {
	var requests []json.RawMessage
	for _, step := range p.Setup {
		if string(step.Request) != "{}" {
			requests = append(requests, step.Request)
		}
	}
	return sum(fmt.Appendf(nil, "%q %q %q %q %q %q %q %q", p.Fields, files, p.Packages, p.Units, p.Enable, p.Script, p.Check, requests))
}

// unfinished is the record for the time in which r takes the place of old. It lists all that either may have left.
func unfinished(r, old agent.Record) agent.Record {
	both := agent.Record{Needs: r.Needs, Fields: old.Fields, Units: sortedSet(r.Units, old.Units), Teardown: r.Teardown}
	if len(r.Teardown) == 0 {
		both.Teardown, both.Undo = old.Teardown, old.Undo
	}
	for _, path := range sortedSet(r.Paths(), old.Paths()) {
		both.Files = append(both.Files, agent.FileRecord{Path: path})
	}
	return both
}

func (f *Facts) recorded(key string) bool { _, ok := f.records[key]; return ok }

// record is zero for a part that has none. A damaged one passes for unfinished, so the next apply replaces it.
func (f *Facts) record(key string) (r agent.Record) {
	if !f.recorded(key) || json.Unmarshal([]byte(f.records[key].Value()), &r) != nil {
		return agent.Record{}
	}
	return r
}
