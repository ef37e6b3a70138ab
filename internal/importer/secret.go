package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
)

const secretWord = `(?:password|passwd|passphrase|(?:\b|_)pass|secret|token|credentials?|` +
	`(?:api|access|private|secret|license|auth|certificate)[_-]?key|activation[_-]?code)`

var (
	secretName = regexp.MustCompile(`(?i)` + secretWord + `$`)
	// secretShape matches a credential that shows what it is: a key, a hash, a well-known token, a login in a URL.
	secretShape = regexp.MustCompile(`PRIVATE KEY|\$ANSIBLE_VAULT|\$(?:[156y]|2[aby])\$\S{8}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|` +
		`\b(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-)[\w-]{10}|://[^/\s]*:\S*@|https?://[^/\s]+@`)
	// secretUse matches a value that is given to a name or a command that says what it is.
	secretUse = regexp.MustCompile(`(?i)\b(?:bearer|basic) [\w.=+/-]{12}|\bchpasswd\b|\blogin\b.* -p *\S|\bcurl\b.* (?:-u|--user) *\S+:\S|` +
		secretWord + `["']?[ \t]*[=:][ \t]*["']?[^\s"']|(?:--|aws_)[\w-]*` + secretWord + `[ \t]+[^\s-]`)
	// harmless matches the values that hold no secret themselves: a switch, or a shell's variable or command.
	harmless = regexp.MustCompile(`(?m)[=: ][ \t]*["']?(?:(?i:true|false)["']?[ \t]*(?:[,}#]|$)|\$[{(]|\$[A-Z_]+\b|\x60)`)
)

// IsSecret reports whether a free-form value looks like a secret, by its name or by what it holds.
func IsSecret(name, text string) bool {
	return NamesSecret(name, text) || secretShape.MatchString(text) || secretUse.MatchString(harmless.ReplaceAllString(text, "\n"))
}

// NamesSecret is IsSecret by the name alone. A switch is none.
func NamesSecret(name, text string) bool {
	return text != "" && !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") && secretName.MatchString(name)
}

// SecretReason is the reason for skipping what IsSecret finds.
const SecretReason = "it seems to hold a secret, which is never copied: carry it over yourself"

// encodedSecret matches the keys under which Bottlerocket and containerd keep credentials in base64.
var encodedSecret = regexp.MustCompile(`(?i)^(?:auth|user-data)$`)

// HoldsSecret reports whether the field, or anything in it, looks like a secret.
func (f *Field) HoldsSecret() bool {
	return f != nil && (f.isSecret() || slices.ContainsFunc(f.children, (*Field).HoldsSecret))
}

func (f *Field) isSecret() bool {
	// An environment variable or a flag has its name beside its value.
	if value := f.Lookup("value"); value != nil && IsSecret(f.Lookup("name").Peek(), value.text) {
		return true
	}
	if f.IsList() {
		var words []string
		for _, item := range f.children {
			words = append(words, item.text)
		}
		return IsSecret(f.Key, strings.TrimSpace(strings.Join(words, " ")))
	}
	return IsSecret(f.Key, f.text) || f.Kind == document.String && f.text != "" && encodedSecret.MatchString(f.Key)
}

// Screen returns the field, or skips it and returns nil if it seems to hold a secret.
func (f *Field) Screen() *Field {
	if f.HoldsSecret() {
		f.Skip(SecretReason)
		return nil
	}
	return f
}

// ScreenParts skips the parts of a map that seem to hold a secret, and returns the map.
func (f *Field) ScreenParts() *Field {
	for _, part := range f.Children() {
		// A list of words may be a command line, in which a secret follows its flag, so it goes as a whole.
		if words := part.IsList() && !slices.ContainsFunc(part.children, (*Field).IsMap); words || part.isSecret() {
			part.Screen()
		} else {
			part.ScreenParts()
		}
	}
	return f
}

// keepsNoSecret is the last check, for a credential in a field that no format expects one in.
func (im *Import) keepsNoSecret(output string) (err error) {
	const mistake = "seems to hold a secret, which is never copied: take it out"
	shown := secretShape.MatchString(output)
	for _, root := range im.roots {
		root.walk(func(f *Field) {
			// A name that is made from it no longer has the shape.
			if f.used && f.reason == "" && secretShape.MatchString(f.text) && (shown || strings.Contains(output, Name(f.text))) {
				err = f.Fail(mistake)
			}
		})
	}
	if err == nil && shown {
		err = im.roots[0].Fail(mistake)
	}
	return err
}

// secretRun matches a credential with the rest of the word that it is in.
var secretRun = regexp.MustCompile(`(?:` + secretShape.String() + `)[^\s"]*`)

// masked keeps a message that quotes the input from showing a credential.
func masked(message string) string { return secretRun.ReplaceAllString(message, "[secret]") }
