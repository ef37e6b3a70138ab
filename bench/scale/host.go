package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/release/bundle"
)

// host stands in for one machine. It runs nothing: it knows Strake's scripts by their text, and keeps what they would leave.
type host struct {
	fleet       *fleet
	id, address string
	userData    []byte

	mu         sync.Mutex
	key        []byte
	owner      string
	installed  []string
	parts      map[string]part
	staged     bool
	hasRuntime bool
	// began, kubelet and controlPlane are the files of those names that a run of kubeadm leaves.
	began, kubelet, controlPlane string
}

// part is a record under /var/lib/strake/parts.
type part struct {
	text  string
	Files []struct{ Path, SHA256, Mode, Link string }
	Units []string
}

func (h *host) answer(script string, stdin []byte) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	has := func(text string) bool { return strings.Contains(script, text) }
	switch {
	case strings.HasPrefix(script, "block() {"):
		mark, _, _ := strings.Cut(strings.TrimPrefix(script, `block() { printf '\n`), " ")
		return h.facts(mark), nil
	case strings.HasPrefix(script, "bin="):
		return h.kubeadm(script)
	case has("\nlock_part 'owner'"):
		h.owner = lastWords(script, `printf '%s\n' `)[0]
	case has("\nlock_part "):
		return "", h.save(lastWords(script, "\nsave_record "))
	case has("\npackages=("):
		h.installed = append(h.installed, lastWords(script, "\npackages=(")...)
	case has("uname -m\nbegin "):
		// The image came with the bundle, so nothing is sent.
		return "x86_64\n" + strings.Join(append(bundle.Binaries(), h.fleet.profile.Refs(true)...), "\n"), nil
	case has("uname -m\nsound "):
		h.hasRuntime = true
		return "x86_64\n" + strings.Join(lastWords(script, "\nsound "), "\n"), nil
	case has("\nfinish '"):
		h.staged = true
	case has("ssh-keyscan"):
		h.key = stdin
	case has("systemctl is-system-running"):
	case has("base64 -w0"):
		return keys(script), nil
	default:
		return "", errUnknown
	}
	return "", nil
}

// keys returns a line for each file of the cluster's keys that a script asks for.
func keys(script string) string { return strings.Repeat("a2V5\n", len(lastWords(script, "for f in "))) }

var errUnknown = errors.New("the stand-in does not know this script")

func (h *host) save(arguments []string) error {
	if len(arguments) != 2 {
		return errUnknown
	}
	if h.parts == nil {
		h.parts = map[string]part{}
	}
	p := part{text: words(strings.TrimPrefix(arguments[1], "data="))[0]}
	err := json.Unmarshal([]byte(p.text), &p)
	h.parts[arguments[0]] = p
	return err
}

func (h *host) kubeadm(script string) (string, error) {
	put := func(name string) string {
		before, _, found := strings.Cut(script, " | put $own/"+name+" ")
		if !found {
			return ""
		}
		return lastWords(before, "\nprintf %s ")[0]
	}
	if strings.Contains(script, "flag kubelet-unit") {
		return h.status(), nil
	}
	if h.began = cmp.Or(put("began"), h.began); h.began == "" {
		return "", errUnknown
	}
	if put("kubelet.json") == "" {
		return keys(script), nil
	}
	h.kubelet, h.controlPlane = put("kubelet.json"), put("controlplane.json")
	var owner struct{ Node string }
	if err := json.Unmarshal([]byte(h.owner), &owner); err != nil {
		return "", err
	}
	h.fleet.api.register(owner.Node, h.address, h.controlPlane != "")
	return "", nil
}

// lastWords returns the quoted words after the last place where a script has prefix.
func lastWords(script, prefix string) []string {
	at := strings.LastIndex(script, prefix)
	if at < 0 {
		return nil
	}
	return words(script[at+len(prefix):])
}

// words undoes remote.Quote at the start of text.
func words(text string) []string {
	var all []string
	for strings.HasPrefix(text, "'") {
		var pieces []string
		for more := true; more; text, more = strings.CutPrefix(text, `\'`) {
			var piece string
			piece, text, _ = strings.Cut(text[1:], "'")
			pieces = append(pieces, piece)
		}
		all, text = append(all, strings.Clone(strings.Join(pieces, "'"))), strings.TrimPrefix(text, " ")
	}
	return all
}
