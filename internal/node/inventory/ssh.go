package inventory

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// sshFiles gathers what Ansible's ssh reads from disk.
type sshFiles struct {
	dir        string
	knownHosts map[string]bool // lines
	key        string
	sockets    map[string]bool
}

func (f *sshFiles) knownHostsFile() string { return filepath.Join(f.dir, "known_hosts") }
func (f *sshFiles) keyFile() string        { return filepath.Join(f.dir, "id_ed25519") }

func (f *sshFiles) write() error {
	if f.key != "" {
		if err := atomicfile.Write(f.keyFile(), []byte(f.key), 0o600); err != nil {
			return err
		}
	}
	lines := strings.Join(slices.Sorted(maps.Keys(f.knownHosts)), "")
	return atomicfile.Write(f.knownHostsFile(), []byte(lines), 0o644)
}

// add takes in an endpoint's keys, and returns the file of its private key, if it has one.
func (f *sshFiles) add(e access.Endpoint) (keyFile string, err error) {
	keyFile = e.KeyFile
	if e.Key != "" {
		f.key, keyFile = e.Key, f.keyFile()
	}
	for _, text := range []string{f.dir, keyFile, e.User, e.Host} {
		if strings.Contains(text, "${") || strings.ContainsFunc(text, unicode.IsControl) {
			return "", fmt.Errorf("ssh cannot be given %q, which holds ${ or a control character: rename it", text)
		}
	}
	name := knownhosts.Normalize(net.JoinHostPort(strings.ToLower(e.Host), strconv.Itoa(e.Port)))
	for prefix, keys := range map[string][]ssh.PublicKey{
		name: e.HostKeys.Keys, "@cert-authority " + name: e.HostKeys.Authorities, "@revoked *": e.HostKeys.Revoked,
	} {
		for _, key := range keys {
			f.knownHosts[prefix+" "+string(ssh.MarshalAuthorizedKey(key))] = true
		}
	}
	return keyFile, nil
}

// variables returns what makes Ansible take a route.
func (f *sshFiles) variables(route access.Route) ([]variable, error) {
	keyFile, err := f.add(route.Endpoint)
	if err != nil {
		return nil, err
	}
	// Ansible puts the user and the key file between double quotes as they are.
	variables := []variable{
		{name: "ansible_host", value: route.Host}, port(route.Port), {name: "ansible_user", value: escaped(route.User)},
	}
	options := f.strict()
	if keyFile != "" {
		variables = append(variables, variable{name: "ansible_ssh_private_key_file", value: escaped(noTokens(keyFile))})
		options = append(options, "-o", "IdentitiesOnly=yes")
	}
	if route.Bastion != nil {
		proxy, err := f.proxyCommand(*route.Bastion)
		if err != nil {
			return nil, err
		}
		options = append(options, "-o", "ProxyCommand="+proxy)
	}
	// Ansible shares a connection between hosts with one address, even if they are behind different bastions.
	socket := net.JoinHostPort(route.Host, strconv.Itoa(route.Port))
	if f.sockets[socket] {
		sum := sha256.Sum256([]byte(socket + shellWords(options...)))
		variables = append(variables, variable{name: "ansible_control_path", value: fmt.Sprintf("%%(directory)s/%x-%%%%r", sum[:5])})
	}
	f.sockets[socket] = true
	return append(variables,
		// This overrules an ansible.cfg that turns checking off, whose option would come first and win.
		variable{name: "ansible_ssh_host_key_checking", value: "true"},
		variable{name: "ansible_ssh_common_args", value: shellWords(options...)}), nil
}

// strict names the file twice, since Kubespray's ansible.cfg sets UserKnownHostsFile=/dev/null ahead of these.
func (f *sshFiles) strict() []string {
	return []string{
		"-o", "StrictHostKeyChecking=yes",
		"-o", "UserKnownHostsFile=" + optionValue(noTokens(f.knownHostsFile())),
		"-o", "GlobalKnownHostsFile=" + optionValue(f.knownHostsFile()),
	}
}

// proxyCommand stands for ProxyJump, which would pass on neither the key nor the known hosts.
func (f *sshFiles) proxyCommand(bastion access.Endpoint) (string, error) {
	keyFile, err := f.add(bastion)
	if err != nil {
		return "", err
	}
	words := append([]string{"ssh"}, f.strict()...)
	if keyFile != "" {
		words = append(words, "-o", "IdentitiesOnly=yes", "-o", "IdentityFile="+optionValue(noTokens(keyFile)))
	}
	words = append(words, "-p", strconv.Itoa(bastion.Port), "-l", bastion.User)
	return noTokens(shellWords(words...)) + ` -W "[%h]:%p" -- ` + noTokens(shellWords(bastion.Host)), nil
}

// noTokens keeps ssh from expanding a percent sign.
func noTokens(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// escaped makes text fit between double quotes in an option of ssh.
func escaped(text string) string { return strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) }

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func optionValue(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + escaped(text) + `"`
}

// shellWords quotes only the words that need it, so that the usual inventory is fit to read.
func shellWords(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = remote.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}
