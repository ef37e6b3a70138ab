package secret

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Harmless reports whether a free-form setting is known not to be a secret: it is a switch, or has the form of a
// number, a version, an address or a path, or its name says what it is. All else has to be taken for a secret.
func Harmless(name, value string) bool {
	switch {
	case value == "" || IsSwitch(value):
		return true
	case Named(name) || Holds(value):
		return false
	}
	items := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`,[]" `, r) })
	return settingName.MatchString(strings.Join(words(name), "-")) && !compound.MatchString(value) ||
		!slices.ContainsFunc(items, func(item string) bool { return !Evident(item) })
}

var (
	settingName = regexp.MustCompile(`(?:^|-)(?:region|zone|mode|(?:log)?level|format|policy|type|strategy|provider|driver|version|` +
		`(?:host|user)?name|namespace|domain|claim|prefix|plugins|gates|suites|labels?|label-def|taints|selector|reserved|eviction-(?:hard|soft)|` +
		`hostname-override|provider-id|controllers|scheduler|repository|issuer-url|client-id|audiences|address(?:es)?|endpoint|arch|proxy|path|dir|file|home|` +
		`frontend|lang|locale|lc-all|tz|timezone|term|ifs|env|environment|stage)$`)
	// compound matches a value that has more in it than its name says: further lines, a login or a variable.
	compound = regexp.MustCompile(`[\n@]|\b[A-Z][A-Z0-9_]*=`)
	evident  = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`-?[0-9]{1,7}(?:\.[0-9]{1,6})?(?:%|[kKmMGT]i?B?)?`,
		`(?:[0-9]{1,6}(?:\.[0-9]+)?(?:ns|us|ms|s|m|h))+`,
		`[0-9]{1,5}-[0-9]{1,5}`,
		`v?[0-9]{1,4}(?:\.[0-9]{1,4}){1,3}(?:-[0-9]{1,3}|-(?:rc|alpha|beta|eksbuild)\.[0-9]{1,3})?(?:[/:][0-9]{1,5})?`,
		`[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}(?:/[0-9]{1,3})?`,
		`(?:unix://)?(?:/[\w.*-]+){2,}/?`,
		`https?://[A-Za-z0-9.-]+(?::[0-9]{1,5})?/?`,
		`[A-Za-z0-9]+=(?:true|false)`,
	}, "|") + `)$`)
)

// Evident reports whether a word is a switch, a short number, a quantity, a duration, a version, an address, a path or
// a feature gate. Nobody makes a credential in these forms, but for a PIN, which only its name gives away.
func Evident(word string) bool { return IsSwitch(word) || evident.MatchString(word) && !Random(word) }

// IsSwitch reports whether a value only turns something on or off.
func IsSwitch(value string) bool {
	return slices.ContainsFunc([]string{"true", "false", "yes", "no", "on", "off", "null"},
		func(word string) bool { return strings.EqualFold(value, word) })
}

var (
	nameWord   = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	secretName = regexp.MustCompile(`passw(?:or)?d|passphrase|passcode|secret|token|credential|` +
		`(?:api|access|private|licen[cs]e|auth|certificate|encryption|signing|master|account|shared|client|app|ssh|tls)-?key|activation-?(?:code|key)|` +
		`(?:^|-)(?:(?:db|pg|ssh|root|admin|user)?pass|pwd?|pin|psk|pat|jwt|creds?|salt|dsn|cookie|bearer|hmac|otp)(?:-|$)|` +
		`(?:^|-)(?:auth|authorization|webhook(?:-url)?|connection-string)$|.-key$`)
	// aboutSecret matches the names that say where a secret is or how it is treated, and those of keys that open nothing.
	aboutSecret = regexp.MustCompile(`-(?:name|namespace|file|path|dir|ref|arn|ttl|seconds|expiration|timeout|mode|type|enabled)$|` +
		`(?:public|topology|label|tag|kms|host)-keys?$|^image-pull-secrets$|^http-tokens$`)
)

// words splits a name in any style, such as DB_PASSWORD_2 or dbPassword.
func words(name string) []string {
	found := nameWord.FindAllString(name[:min(len(name), 512)], -1)
	for i, word := range found {
		found[i] = strings.ToLower(word)
	}
	return found
}

// Named reports whether any part of a name says that its value is a secret.
func Named(name string) bool {
	joined := strings.Join(words(name), "-")
	return secretName.MatchString(joined) && !aboutSecret.MatchString(joined)
}

var credential = regexp.MustCompile(`PRIVATE KEY|PuTTY-User-Key|AGE-SECRET-KEY-|\$ANSIBLE_VAULT|\$(?:[156y]|2[aby]|apr1|argon2\w*)\$\S{8}|` +
	`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\b(?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|[sr]k_live_|tskey-|hvs\.|eyJ)[\w-]{10}|` +
	`(?:^|[^\w.-])[a-z0-9]{6}\.[a-z0-9]{16}(?:[^\w.-]|$)|` +
	`://[^/\s]*:\S*@|(?:https?|oci)://[^/\s]+@|://\S+\?[^\s=]*=?[^\s=]`)

// Shaped reports whether a text has a credential that shows what it is: a key, a password's hash, a well-known token,
// or a URL with a login or a query.
func Shaped(text string) bool { return credential.MatchString(text) }

// Holds reports whether a text has a credential that shows what it is, or a word that looks generated.
func Holds(text string) bool { return Shaped(text) || Random(text) }

var (
	// published matches what looks generated and is no secret: certificates, public keys, digests, ids and devices.
	published = regexp.MustCompile(`-----BEGIN CERTIFICATE-----[\w+/=\s]*-----END CERTIFICATE-----|\b(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-\w+) AAAA\S*|` +
		`\bage1[a-z0-9]{58}\b|\bsha256:[0-9a-f]{64}\b|\b(?:ami|vpc|subnet|sg|lt|vol|snap|eni|eipalloc|cr|fs|fsap|pl|i|rtb|nat|igw)-[0-9a-f]{8,17}\b|\bnvme[0-9n]+(?:p[0-9]+)?\b|\barn:aws[\w:/+=,.@-]*`)
	uuid      = regexp.MustCompile(`(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`)
	hexRun    = regexp.MustCompile(`[0-9a-fA-F]{24}`)
)

// Random reports whether a text has a word that looks generated or encoded.
func Random(text string) bool {
	if len(text) < 8 {
		return false
	}
	text = published.ReplaceAllString(text, " ")
	return uuid.MatchString(text) || hexRun.MatchString(text) || slices.ContainsFunc(base64Run.FindAllString(text, -1), func(run string) bool {
		return isEncodedText(run) || isScrambled(run)
	})
}

func isEncodedText(run string) bool {
	plain, err := base64.StdEncoding.DecodeString(run)
	return err == nil && run != strings.ToLower(run) && run != strings.ToUpper(run) &&
		!slices.ContainsFunc(plain, func(c byte) bool { return c > '~' || c < ' ' && c != '\n' })
}

// isScrambled counts the changes between digits, small letters and capitals, other than from a capital that starts a
// word. Random text has one at almost every second character, and names at fewer than every fourth.
func isScrambled(run string) bool {
	const shortest = 14
	changes := 0
	for i := 1; i < len(run); i++ {
		a, b := rune(run[i-1]), rune(run[i])
		if a != '/' && b != '/' && (unicode.IsDigit(a) != unicode.IsDigit(b) || unicode.IsLower(a) && unicode.IsUpper(b)) {
			changes++
		}
	}
	return len(run) >= shortest && changes*10 >= len(run)*3 || len(run) >= 2*shortest && changes*9 >= len(run)*2
}
