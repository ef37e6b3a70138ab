package cloudinit

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"mime"
	mimeparts "mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

// What the real cloud-init makes of user data is tested in internal/sandbox/machines.

func write(t *testing.T, c Config) string {
	t.Helper()
	c.AuthorizedKeys, c.HostKey = []string{"ssh-ed25519 OURS\n"}, []byte("BEGIN\nKEY\n")
	data, err := UserData(c)
	testenv.Must(t, err)
	if again, _ := UserData(c); !bytes.Equal(data, again) {
		t.Error("a repeated request would differ")
	}
	return string(data)
}

func split(t *testing.T, data string) (parts []string) {
	t.Helper()
	message, err := mail.ReadMessage(strings.NewReader(data))
	testenv.Must(t, err)
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	testenv.Must(t, err)
	reader := mimeparts.NewReader(message.Body, parameters["boundary"])
	for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
		var body io.Reader = part
		if part.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, part)
		}
		content, err := io.ReadAll(body)
		testenv.Must(t, err)
		parts = append(parts, string(content))
	}
	return parts
}

func TestRootGetsTheKeyAndTheImageKeepsItsAccount(t *testing.T) {
	want := `#cloud-config
disable_root: false
manage_etc_hosts: localhost
ssh_deletekeys: true
ssh_keys:
  ed25519_private: |
    BEGIN
    KEY
users:
- default
- name: root
  ssh_authorized_keys:
  - ssh-ed25519 OURS
`
	if got := write(t, Config{}); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTheirOwnGoesThroughUnchanged(t *testing.T) {
	for _, own := range []string{"#!/bin/sh\necho hello", "#!/bin/sh\necho ☃\n--\n\n", "#cloud-config\nruncmd: [a]\n", "#cloud-config\n"} {
		parts := split(t, write(t, Config{User: "no", Own: own}))
		if len(parts) != 2 || parts[0] != own || !strings.Contains(parts[1], "- default\n- name: \"no\"") {
			t.Errorf("%q gives %q", own, parts)
		}
	}
}

func TestTheirEntryForTheAccountKeepsItsKeys(t *testing.T) {
	ours := split(t, write(t, Config{User: "ops", Own: "#cloud-config\nusers: [other, {name: ops, ssh_authorized_keys: [THEIRS]}]"}))[1]
	if !strings.Contains(ours, "list(prepend)") || !strings.Contains(ours, "- THEIRS\n  - ssh-ed25519 OURS") ||
		slices.ContainsFunc([]string{"default", "shell"}, func(word string) bool { return strings.Contains(ours, word) }) {
		t.Errorf("got\n%s", ours)
	}
}

func TestWhatWouldLockStrakeOutIsRefused(t *testing.T) {
	for own, want := range map[string]string{
		"echo hello":                              "must begin with",
		"#cloud-config-archive\n":                 "must begin with",
		"#cloud-config\nruncmd: [":                "not a valid",
		"#cloud-config\n- a":                      "not a valid",
		"#cloud-config\nssh_keys: {}":             "remove ssh_keys",
		"#cloud-config\nssh_deletekeys: no":       "remove ssh_keys",
		"#cloud-config\ndisable_root: yes":        "set ssh.user",
		"#cloud-config\nusers: a,b":               "must be a list",
		"#cloud-config\nusers:":                   "must be a list",
		"#cloud-config\n<<: {ssh_keys: {a: key}}": "remove ssh_keys",
	} {
		testenv.WantError(t, Check(own, ""), want)
	}
	testenv.Must(t, Check("#cloud-config\ndisable_root: true\nusers: []", "ops"))
}

func TestLimit(t *testing.T) {
	c := Config{Own: "#!/bin/sh\n" + strings.Repeat("true\n", 1000)}
	plain := write(t, c)
	c.Limit, c.Gzip = len(plain), true
	if write(t, c) != plain {
		t.Error("what fits was compressed")
	}
	c.Limit--
	reader, err := gzip.NewReader(strings.NewReader(write(t, c)))
	testenv.Must(t, err)
	if unpacked, _ := io.ReadAll(reader); string(unpacked) != plain {
		t.Errorf("it unpacks to %q", unpacked)
	}
	_, err = UserData(Config{Own: c.Own, Limit: 2000})
	testenv.WantError(t, err, "the cloud takes 2000", "shorten userData")
	_, err = UserData(Config{Own: c.Own, Limit: 20, Gzip: true})
	testenv.WantError(t, err, "when compressed")
}
