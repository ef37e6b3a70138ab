// Package script decides whether a script or other user data can be shown to hold no credential. Any word can be a
// password, so it judges a word by its position, and treats everything that it does not know as suspect.
package script

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// Doubt says where a text may hold a credential. It quotes nothing of the text.
type Doubt struct {
	// Line counts from 1.
	Line int
	// Reason is the rest of a sentence about the line.
	Reason string
}

// The limits keep the parser, which recurses without a bound, from running out of stack. No cloud takes more user data.
const (
	maxBytes   = 64 << 10
	maxNesting = 4
)

const (
	mayBeSecret = "has a word that may be a password, a token or a key"
	unreadable  = "is in a form that Strake cannot check"
)

var shellHeader = regexp.MustCompile(`^#! ?(?:/usr)?/bin/(?:env )?(?:ba|da)?sh(?: +-[a-z]+)* *(?:\n|$)`)

// UserData checks a shell script, a cloud-config document, a NodeConfig, Bottlerocket's settings, or MIME parts of those.
// It returns nil for one that holds no credential.
func UserData(text string) *Doubt { return check(text, 0, userData) }

// Shell is UserData for commands that need not start with #!.
func Shell(text string) *Doubt { return check(text, 0, shell) }

func check(text string, depth int, form func(string, int) *Doubt) *Doubt {
	if len(text) > maxBytes || depth > maxNesting {
		return &Doubt{1, "starts a text that is too large to check"}
	}
	if secret.Holds(text) {
		return &Doubt{1 + max(0, slices.IndexFunc(strings.Split(text, "\n"), secret.Holds)), mayBeSecret}
	}
	return form(text, depth)
}

func userData(text string, depth int) *Doubt {
	switch start := strings.TrimSpace(text); {
	case start == "":
		return nil
	case shellHeader.MatchString(start):
		return shell(text, depth)
	case strings.HasPrefix(start, "#!"):
		return &Doubt{1, unreadable}
	case strings.HasPrefix(start, "MIME-Version:"), strings.HasPrefix(start, "Content-Type:"):
		return parts(start, depth)
	case strings.HasPrefix(start, "[settings"):
		return settingLines(text)
	default:
		return cloudConfig(text, depth)
	}
}

var (
	mimeHeader = regexp.MustCompile(`(?i)^(?:MIME-Version: 1\.0|Content-(?:Type|Disposition): .*|Content-Transfer-Encoding: [78]bit|--\S+|)$`)
	tomlTable  = regexp.MustCompile(`^\[[\w.-]+\]$`)
)

func parts(text string, depth int) *Doubt {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return &Doubt{1, unreadable}
	}
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	for reader := multipart.NewReader(message.Body, parameters["boundary"]); ; {
		part, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) {
			break
		}
		var body []byte
		if err == nil {
			body, err = io.ReadAll(part)
		}
		before, after, _ := strings.Cut(text, string(body))
		if err != nil {
			return &Doubt{1, unreadable}
		} else if doubt := check(string(body), depth+1, userData); doubt != nil {
			return &Doubt{doubt.Line + strings.Count(before, "\n"), doubt.Reason}
		}
		text = before + strings.Repeat("\n", strings.Count(string(body), "\n")) + after
	}
	// What is left are the headers, and any text before or after the parts.
	if i := slices.IndexFunc(strings.Split(text, "\n"), func(line string) bool { return !mimeHeader.MatchString(strings.TrimSpace(line)) }); i >= 0 {
		return &Doubt{i + 1, unreadable}
	}
	return nil
}

// settingLines checks lines of NAME = VALUE, as in TOML or a file of variables.
func settingLines(text string) *Doubt {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		name, value, assigns := strings.Cut(line, "=")
		switch {
		case line == "", tomlTable.MatchString(line) && !secret.Named(line), line[0] == '#' && isProse(line):
		case !assigns || !settingKey.MatchString(name) || !isHarmless(name, strings.Trim(value, ` "'`)):
			return &Doubt{i + 1, mayBeSecret}
		}
	}
	return nil
}

var settingKey = regexp.MustCompile(`^(?:export )?"?[\w./-]+"? *$`)

// nameKeys are the keys of cloud-config and NodeConfig whose values are names, and no credentials.
var nameKeys = strings.Fields(`packages fqdn groups gecos shell sudo homedir users mounts servers pools owner permissions
	filesystem device apiVersion kind flags final_message ssh_authorized_keys ssh-authorized-keys`)

func cloudConfig(text string, depth int) *Doubt {
	doc := document.Parse([]byte(text))
	if len(doc.Mistakes) > 0 || doc.Root.Kind != document.Map {
		if strings.TrimSpace(text) == "#cloud-config" {
			return nil
		}
		return &Doubt{1, unreadable}
	}
	for word := range document.Words(doc.Text) {
		if word.Role == document.RoleComment && !isProse(word.Text) {
			return &Doubt{1 + strings.Count(doc.Text[:word.Start], "\n"), mayBeSecret}
		}
	}
	return setting("", doc.Root, depth)
}

func setting(key string, v *document.Value, depth int) (doubt *Doubt) {
	switch {
	case key == "runcmd" || key == "bootcmd":
		return commandList(v, depth)
	case v.Kind >= document.List && secret.Named(key) && !slices.Contains(nameKeys, key):
		return &Doubt{v.Line, mayBeSecret}
	case v.Kind < document.List && !secret.Harmless(key, v.Text) && (!slices.Contains(nameKeys, key) || !isArgument(v.Text)):
		return &Doubt{v.Line, mayBeSecret}
	}
	for _, item := range v.Items {
		doubt = cmp.Or(doubt, setting(key, item, depth))
	}
	for _, entry := range v.Entries {
		if path := v.Entry("path"); key != "write_files" || entry.Key != "content" || path == nil {
			doubt = cmp.Or(doubt, setting(entry.Key, entry.Value, depth))
		} else if entry.Value.Kind >= document.List || !mayWrite(entry.Value.Text, []string{path.Value.Text}, depth) {
			doubt = cmp.Or(doubt, &Doubt{entry.Line, writesText})
		}
	}
	return doubt
}

// commandList checks cloud-init's commands, each of which is a line for the shell or a list of words.
func commandList(v *document.Value, depth int) *Doubt {
	if v.Kind != document.List && v.Kind != document.Null {
		return &Doubt{v.Line, unreadable}
	}
	for _, item := range v.Items {
		line := item.Text
		for _, word := range item.Items {
			if line += " " + Quote(word.Text); word.Kind >= document.List {
				return &Doubt{item.Line, unreadable}
			}
		}
		if item.Kind == document.Map {
			return &Doubt{item.Line, unreadable}
		} else if doubt := check(line, depth+1, shell); doubt != nil {
			return &Doubt{item.Line, doubt.Reason}
		}
	}
	return nil
}

// Quote returns a word as the shell takes it literally.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
