package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer/script"
	"github.com/strake-k8s/strake/internal/secret"
)

var (
	// secretUse matches a value that is given to a command or a header that says what it is.
	secretUse = regexp.MustCompile(`(?i)\b(?:bearer|basic) [\w.=+/-]{6}|\bchpasswd\b|\blogin\b.* -p *\S|\bcurl\b.* (?:-u|--user) *\S+:\S|^\w+:[^\s/]+@`)
	// assignment matches a name that is given a value, in a configuration file or as a flag.
	assignment = regexp.MustCompile(`(?m)([\w.-]+)["']?[ \t]*[=:>][ \t]*["']?[^\s"']|((?:--|aws_|^[ \t]*)[\w-]+)[ \t]+[^\s-]`)
	// harmless matches the values that hold no secret themselves: a switch, or a shell's variable or command.
	harmless = regexp.MustCompile(`(?m)[=: ][ \t]*["']?(?:(?i:true|false)["']?[ \t]*(?:[,}#]|$)|\$[{(]|\$[A-Z_]+\b|\x60)|=(?:yes|no)\b`)
	arn      = regexp.MustCompile(`\barn:aws[\w:/.*-]*`)
	// identifier matches the names of values that look generated and are public.
	identifier = regexp.MustCompile(`(?:(?i:(?:^|[_-])(?:ids?|uuid|sha|commit|revision|checksum|digest))|[a-z](?:Ids?|IDs?))$`)
)

// IsSecret reports whether a free-form value looks like a secret, by its name or by what it holds.
func IsSecret(name, text string) bool {
	return ShowsSecret(name, text) || !identifier.MatchString(name) && secret.Random(text)
}

// ShowsSecret is IsSecret for a setting whose meaning is known. Its value may look generated, as hosts' names often do.
func ShowsSecret(name, text string) bool {
	return NamesSecret(name, text) || secret.Shaped(text) ||
		secretUse.MatchString(text) || assignsSecret(harmless.ReplaceAllString(arn.ReplaceAllString(text, ""), "\n"))
}

func assignsSecret(text string) bool {
	for text != "" {
		found := assignment.FindStringSubmatchIndex(text)
		if found == nil {
			return false
		}
		start, end := max(found[2], found[4]), max(found[3], found[5])
		if secret.Named(text[start:end]) {
			return true
		}
		// The value may be a further assignment.
		text = text[end:]
	}
	return false
}

// NamesSecret is IsSecret by the name alone. A switch is none.
func NamesSecret(name, text string) bool {
	return text != "" && !secret.IsSwitch(text) && secret.Named(name)
}

// SecretReason is the reason for skipping what IsSecret finds.
const SecretReason = "it seems to hold a secret, which is never copied: carry it over yourself"

var (
	// encodedKey matches the key under which Bottlerocket keeps a container's settings in base64.
	encodedKey     = regexp.MustCompile(`(?i)^user-?data$`)
	environmentKey = regexp.MustCompile(`(?i)^(?:extra_?)?env(?:s|ironment|_?vars|_?variables)?$`)
	commandKey     = regexp.MustCompile(`(?i)(?:command|cmd|script)s?$`)
	flagsKey       = regexp.MustCompile(`(?i)(?:args|arguments|flags)$`)
)

// HoldsSecret reports whether the field, or anything in it, looks like a secret.
func (f *Field) HoldsSecret() bool {
	return f != nil && (f.isSecret() || slices.ContainsFunc(f.children, (*Field).HoldsSecret))
}

func (f *Field) isSecret() bool {
	name, text := f.Key, f.text
	// An environment variable or a flag has its name beside its value.
	if value := f.Lookup("value"); value != nil && f.Lookup("name") != nil {
		name, text = f.Lookup("name").text, value.text
	}
	switch {
	case text != "" && f.parent != nil && environmentKey.MatchString(f.parent.Key):
		if variable, value, assigns := strings.Cut(text, "="); assigns && f.parent.IsList() && !f.IsMap() {
			name, text = variable, value
		}
		return !secret.Harmless(name, text)
	case text != "" && f.parent != nil && flagsKey.MatchString(f.parent.Key) && (f.IsMap() || f.parent.IsMap()):
		return !secret.Harmless(name, text)
	case f.IsList():
		return f.isSecretList()
	case f.IsMap() && secret.Named(f.Key):
		return f.hasText()
	case f.Kind == document.String && (commandKey.MatchString(name) || strings.HasPrefix(text, "#!")):
		return script.Shell(text) != nil
	}
	return IsSecret(name, text) || f.Kind == document.String && text != "" && encodedKey.MatchString(name)
}

// isSecretList takes a list's words together, since in a command line a secret follows its flag.
func (f *Field) isSecretList() bool {
	var words, quoted []string
	for _, item := range f.children {
		words, quoted = append(words, item.text), append(quoted, script.Quote(item.text))
	}
	line := strings.TrimSpace(strings.Join(words, " "))
	switch {
	case secret.Named(f.Key):
		return f.hasText()
	case commandKey.MatchString(f.Key) && line != "":
		return script.Shell(strings.Join(quoted, " ")) != nil
	case flagsKey.MatchString(f.Key) && !harmlessFlags(words):
		return true
	}
	return IsSecret(f.Key, line)
}

// harmlessFlags reports whether each word of a command line is a long flag, or a value that is known to be no secret.
func harmlessFlags(words []string) bool {
	last := ""
	for _, word := range words {
		name, value := last, word
		if last = ""; strings.HasPrefix(word, "--") {
			name, value, _ = strings.Cut(word, "=")
			last = word
		}
		if !secret.Harmless(name, value) {
			return false
		}
	}
	return true
}

// hasText reports whether anything in the field is more than a switch or the name of something else.
func (f *Field) hasText() bool {
	reference := f.Key == "name" || f.Key == "key" && f.parent.Lookup("name") != nil
	return f.text != "" && !secret.IsSwitch(f.text) && !reference || slices.ContainsFunc(f.children, (*Field).hasText)
}

// ScreenUserData returns the field, or skips it and returns nil unless its text can be shown to hold no credential.
func (f *Field) ScreenUserData() *Field { return f.screenScript(script.UserData(f.Peek()), nil) }

// ScreenCommands is ScreenUserData for a list of lines for the shell. One may depend on another, so all go or none.
func (f *Field) ScreenCommands() *Field {
	var lines []string
	var from []*Field
	for _, item := range f.Children() {
		lines = append(lines, item.text)
		from = append(from, slices.Repeat([]*Field{item}, 1+strings.Count(item.text, "\n"))...)
	}
	return f.screenScript(script.Shell(strings.Join(lines, "\n")), from)
}

// screenScript takes, for a list, the item that each line is from.
func (f *Field) screenScript(doubt *script.Doubt, from []*Field) *Field {
	const reason = "it may hold a secret, so it is not copied: %s %s. Check it, and carry it over yourself"
	if doubt == nil {
		return f
	}
	where := fmt.Sprintf("its line %d", doubt.Line)
	if len(from) > 0 {
		where = fmt.Sprintf("the command on line %d", from[min(doubt.Line, len(from))-1].Line)
	}
	f.Skip(reason, where, doubt.Reason)
	return nil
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
	shown := secret.Shaped(output)
	for _, root := range im.roots {
		root.walk(func(f *Field) {
			// A name that is made from it no longer has the shape.
			if f.used && f.reason == "" && secret.Shaped(f.text) && (shown || strings.Contains(output, Name(f.text))) {
				err = f.Fail(mistake)
			}
		})
	}
	if err == nil && shown {
		err = im.roots[0].Fail(mistake)
	}
	return err
}

var messageWord = regexp.MustCompile(`[^\s"]+`)

// masked keeps a message that quotes the input from showing a credential.
func masked(message string) string {
	return messageWord.ReplaceAllStringFunc(message, func(word string) string {
		if secret.Shaped(word) {
			return secret.Mask
		}
		// A path keeps its other keys.
		keys := strings.Split(word, ".")
		for i, key := range keys {
			if secret.Random(key) {
				keys[i] = secret.Mask
			}
		}
		return strings.Join(keys, ".")
	})
}
