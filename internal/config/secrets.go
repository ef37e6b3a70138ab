package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// The keys of a map that stands for a secret.
const (
	fromEnv  = "$env"
	fromFile = "$file"
)

const (
	// shortestSecret is the least that a Redactor masks.
	shortestSecret = 4
	// largestSecret is the most that a Secret in Kubernetes holds.
	largestSecret = 1 << 20
)

// secrecy says which secrets a field takes.
type secrecy int

const (
	noSecret secrecy = iota
	anySecret
	// secretURL and secretChart take a URL for the sake of its login, since plans show the rest.
	secretURL
	secretChart
)

// secretFields are the fields of which neither the value nor a digest that could be guessed reaches a plan or the state.
var secretFields = map[reflect.Type]map[string]secrecy{
	reflect.TypeFor[v1.Helm]():      {"Values": anySecret, "Repo": secretURL, "Chart": secretChart},
	reflect.TypeFor[v1.Addon]():     {"Manifests": secretURL},
	reflect.TypeFor[v1.Karpenter](): {"Values": anySecret},
	reflect.TypeFor[v1.EKSAddon]():  {"Configuration": anySecret},
	reflect.TypeFor[v1.Registry]():  {"Username": anySecret, "Password": anySecret, "CACertificate": anySecret},
	reflect.TypeFor[v1.Service]():   {"Script": anySecret, "Check": anySecret},
	reflect.TypeFor[v1.File]():      {"Content": anySecret},
	reflect.TypeFor[v1.User]():      {"PublicKeys": anySecret},
	reflect.TypeFor[v1.Proxy]():     {"HTTP": secretURL, "HTTPS": secretURL},
	reflect.TypeFor[v1.Mirrors]():   {"Binaries": secretURL, "Runtime": secretURL},
	reflect.TypeFor[v1.Settings]():  {"RegistryMirrors": secretURL},
}

// TakesSecret reports whether the text in a field of a struct of api/v1 may come from $env or $file.
func TakesSecret(of reflect.Type, f reflect.StructField) bool { return secrecyOf(of, f) != noSecret }

func secrecyOf(of reflect.Type, f reflect.StructField) secrecy {
	return secretFields[declaring(of, f)][f.Name]
}

// reference is a secret as it was written.
type reference struct {
	written *document.Entry
	// name is how a message calls it.
	name string
}

// unread is a secret that is not at hand, with the top-level key that it stands under.
type unread struct {
	section string
	why     Diagnostic
}

// secrets are what a file takes from $env and $file.
type secrets struct {
	values []string
	unread []unread
}

// HasSecrets reports whether any value has come from $env or $file.
func (c *Cluster) HasSecrets() bool { return len(c.secrets.values) > 0 }

// MaskSecrets makes what came from $env and $file known to a redactor.
func (c *Cluster) MaskSecrets(redactor *secret.Redactor) {
	// A program may quote one line of a long text. Short lines are ordinary words, and a great many would slow every message.
	const shortestLine, mostLines = 8, 1000
	all := slices.Clone(c.secrets.values)
	for _, value := range c.secrets.values {
		lines := strings.SplitN(value, "\n", mostLines)
		for _, line := range lines {
			if line = strings.TrimSpace(line); len(line) >= shortestLine {
				all = append(all, line)
			}
		}
	}
	// The longest first, or a value inside another would leave the rest of that showing.
	slices.SortStableFunc(all, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range all {
		redactor.Add(value)
	}
	for _, value := range c.secrets.values {
		if strings.Contains(value, "://") && !hasControl(value) {
			redactor.AddURL(value)
		}
	}
}

// NeedSecrets returns Diagnostics for the secrets that are not at hand, under those top-level keys that needs accepts.
// Their fields hold placeholders, which must never be applied.
func (c *Cluster) NeedSecrets(needs func(section string) bool) error {
	var missing Diagnostics
	named := map[Diagnostic]bool{}
	for _, u := range c.secrets.unread {
		if needs(u.section) && !named[u.why] {
			missing, named[u.why] = append(missing, u.why), true
		}
	}
	if missing == nil {
		return nil
	}
	return missing
}

// Warnings says what is likely a mistake in the file, although it is valid.
func (c *Cluster) Warnings() []string { return slices.Clone(c.warnings) }

// nearSource matches the letters of $env or $file in any order, with one too few or too many.
var nearSource = regexp.MustCompile(`^\$([env]{2,4}|[file]{3,5})s?$`)

// secretEntry returns the entry that makes a map stand for a secret, even if it is misspelt.
func secretEntry(v *document.Value) *document.Entry {
	for _, entry := range v.Entries {
		if !strings.HasPrefix(entry.Key, "$") {
			continue
		}
		if word, _, _ := strings.Cut(strings.ToLower(entry.Key), ":"); word == fromEnv || word == fromFile ||
			len(v.Entries) == 1 && nearSource.MatchString(word) {
			return entry
		}
	}
	return nil
}

func isSecret(v *document.Value) bool { return secretEntry(v) != nil }

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// resolve puts its text in the place of a secret, and reports whether the value can be decoded.
func (l *loader) resolve(at location, in slot, isText bool) bool {
	v := at.value
	entry := secretEntry(v)
	// Through an alias, a secret that has been read may turn up in any other field.
	if earlier, read := l.report.references[v]; read {
		entry = earlier.written
	}
	switch {
	case entry == nil:
		l.warnOfVariable(at, in)
		return true
	case len(v.Entries) > 1 || entry.Key != fromEnv && entry.Key != fromFile:
		at.forbid("a secret is written as {$env: NAME} or {$file: PATH}, with a space after the colon and no other key")
	case !isText && at.name == "values":
		at.forbid("values is a map, and %s gives text: for a file of values, use valuesFiles", entry.Key)
	case !isText:
		at.forbid("%s gives text, which %s does not take", entry.Key, label(at.name))
	case in.secrecy == noSecret:
		at.forbid("%s cannot come from %s, which is for secrets: plans, the state or the cluster would give it away. "+
			"Write it in the file, or in one that the file includes", label(at.name), entry.Key)
	default:
		return l.readSecret(at, entry, in)
	}
	return false
}

func (l *loader) readSecret(at location, entry *document.Entry, in slot) bool {
	v, source := at.value, at.below(entry.Key, entry.Position, entry.Value)
	if _, read := l.report.references[v]; !read {
		switch {
		case entry.Key == fromEnv && !variableName.MatchString(source.text()):
			at.reject("$env takes the name of a variable: letters, digits and _, with no $")
			return false
		case source.text() == "" || hasControl(source.text()):
			at.reject("$file takes the path of a file")
			return false
		}
		name, text, problem := l.lookUp(source)
		l.report.references[v] = reference{entry, name}
		*v = document.Value{Position: v.Position, Kind: document.String, Text: text}
		if problem == "" {
			l.secrets.values = append(l.secrets.values, text)
		} else {
			l.absent[v], v.Text = name+" "+problem, placeholders[in.secrecy]
			at.discard()
		}
	}
	if why, absent := l.absent[v]; absent {
		l.secrets.unread = append(l.secrets.unread, unread{in.section, l.report.bare(v.Position, why)})
	} else if address, err := url.Parse(v.Text); in.secrecy != anySecret && (err != nil || address.User == nil && address.RawQuery == "") {
		at.reject("%s takes a secret only as a valid URL with a login, since plans show its host and path; %s holds none",
			label(at.name), l.report.references[v].name)
		return false
	}
	return true
}

// placeholders stand for a secret that is not at hand. The first does nothing as a script.
var placeholders = map[secrecy]string{anySecret: "# " + secret.Mask, secretURL: "https://unset.invalid", secretChart: "oci://unset.invalid/chart"}

// lookUp returns how messages call a secret, and its text or else what is wrong with it.
func (l *loader) lookUp(source location) (name, text, problem string) {
	if source.name == fromEnv {
		var set bool
		name = "the variable " + source.text()
		if text, set = os.LookupEnv(source.text()); !set {
			return name, "", "is not set"
		}
	} else {
		name = "the file " + l.report.shownPath(l.rebase(source))
		if text, problem = l.secretFile(source); problem != "" {
			return name, "", problem
		}
	}
	switch {
	case text == "":
		// A pipeline sets a secret that it does not have to nothing.
		problem = "is empty"
	case len(text) < shortestSecret:
		problem = fmt.Sprintf("has fewer than %d characters, too few to keep out of messages: if it is no secret, write it in the file", shortestSecret)
	case len(text) > largestSecret:
		problem = "is larger than the limit of 1 MiB"
	case !utf8.ValidString(text):
		problem = "is not UTF-8 text: encode it, as with base64"
	}
	return name, text, problem
}

func (l *loader) secretFile(source location) (text, problem string) {
	content, err := l.ReadLocal(l.rebase(source))
	if err != nil {
		_, cause, _ := strings.Cut(err.Error(), `", which `)
		return "", cmp.Or(cause, err.Error())
	}
	if len(content) > largestSecret {
		return content, ""
	}
	text, mistake := document.Text([]byte(content))
	if mistake != nil {
		return "", "is not UTF-8 text without control characters: encode it, as with base64"
	}
	// An editor or echo ends a password with a line break. A key or a script, which has several lines, may need its last.
	if line := strings.TrimRight(text, "\n"); !strings.Contains(line, "\n") {
		text = line
	}
	return text, ""
}

// resolveAll resolves the secrets anywhere in a free-form section.
func (l *loader) resolveAll(at location, in slot) {
	for _, inner := range at.each() {
		if inner.value != nil && l.resolve(inner, in, true) {
			l.resolveAll(inner, in)
		}
	}
}

var shellVariable = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)\}$`)

func (l *loader) warnOfVariable(at location, in slot) {
	if in.secrecy != anySecret || !strings.HasPrefix(at.value.Text, "${") {
		return
	}
	if found := shellVariable.FindStringSubmatch(at.value.Text); found != nil {
		position := at.value.Position
		l.warn(fmt.Sprintf("%s on line %d of %s is passed on as that very text. For the variable's value, write {$env: %s}",
			found[0], position.Line, l.report.sources[position.Part].name, found[1]))
	}
}

func (l *loader) warn(warning string) {
	if len(l.warnings) < maxDiagnostics && !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
	}
}
