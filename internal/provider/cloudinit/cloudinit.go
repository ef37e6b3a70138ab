// Package cloudinit writes the user data that lets Strake into a new machine, beside the user's own.
package cloudinit

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Config is what goes into user data. None of it names a machine, so a batch can share it.
type Config struct {
	// User is the account that AuthorizedKeys open. It is made if need be, and gets sudo. Empty is root.
	User           string
	AuthorizedKeys []string
	// Installer, if set, is a second account of the same kind.
	Installer string
	// Hotplug has an interface configured that is attached after the first boot.
	Hotplug bool
	// BootCommands run early in each boot, before the system's services start. Each is a program and its arguments.
	BootCommands [][]string
	// HostKey is an ed25519 key in OpenSSH's form. It becomes the only one.
	HostKey []byte
	// Own is the file's userData: a cloud-config document, a script, or nothing.
	Own string
	// Limit is the most bytes that the cloud takes, or 0 for any number.
	Limit int
	// Gzip allows compressing what would not fit otherwise.
	Gzip bool
}

const (
	header = "#cloud-config"
	sudo   = "ALL=(ALL) NOPASSWD:ALL"
)

// document is Strake's own cloud-config.
type document struct {
	MergeHow       string            `json:"merge_how,omitempty"`
	Users          []any             `json:"users"`
	DisableRoot    *bool             `json:"disable_root,omitempty"`
	DeleteHostKeys bool              `json:"ssh_deletekeys"`
	HostKeys       map[string]string `json:"ssh_keys"`
	ManageHosts    string            `json:"manage_etc_hosts"`
	BootCommands   [][]string        `json:"bootcmd,omitempty"`
	Updates        map[string]events `json:"updates,omitempty"`
}

type events struct {
	When []string `json:"when"`
}

type account struct {
	Name  string   `json:"name"`
	Keys  []string `json:"ssh_authorized_keys"`
	Sudo  string   `json:"sudo,omitempty"`
	Shell string   `json:"shell,omitempty"`
}

// UserData returns the same bytes for the same Config.
func UserData(c Config) ([]byte, error) {
	if c.User == "" {
		c.User = "root"
	}
	own, err := read(c.Own, c.User)
	if err != nil {
		return nil, err
	}
	body, err := yaml.Marshal(c.document(own))
	if err != nil {
		return nil, err
	}
	data := append([]byte(header+"\n"), body...)
	if own.mediaType != "" {
		data = multipart(part{own.mediaType, c.Own}, part{cloudConfig, string(data)})
	}
	return c.fit(data)
}

func (c Config) document(own theirs) document {
	d := document{
		BootCommands:   c.BootCommands,
		DeleteHostKeys: true,
		HostKeys:       map[string]string{"ed25519_private": string(c.HostKey)},
		// Debian's images would write /etc/hosts anew at each boot, without Strake's lines.
		ManageHosts: "localhost",
	}
	ours := account{Name: c.User, Keys: slices.Clone(own.keys)}
	for _, key := range c.AuthorizedKeys {
		ours.Keys = append(ours.Keys, strings.TrimSpace(key))
	}
	if c.User == "root" {
		d.DisableRoot = new(false)
	} else {
		ours.Sudo = sudo
		if !own.hasAccount {
			ours.Shell = "/bin/bash"
		}
	}
	if !own.hasUsers {
		// Any list takes the place of the image's, which holds the account that the cloud's key pair opens.
		d.Users = append(d.Users, "default")
	}
	d.Users = append(d.Users, ours)
	if c.Installer != "" && c.Installer != c.User {
		d.Users = append(d.Users, account{Name: c.Installer, Keys: ours.Keys[len(own.keys):], Sudo: sudo, Shell: "/bin/bash"})
	}
	if c.Installer == "root" {
		d.DisableRoot = new(false)
	}
	if c.Hotplug {
		d.Updates = map[string]events{"network": {When: []string{"boot-new-instance", "boot", "hotplug"}}}
	}

	if own.mediaType == cloudConfig {
		// Of two entries for one account, cloud-init takes each field from the first that has it.
		order := "append"
		if own.hasAccount {
			order = "prepend"
		}
		d.MergeHow = "list(" + order + ")+dict(no_replace,recurse_list)+str()"
	}
	return d
}

func (c Config) fit(data []byte) ([]byte, error) {
	if c.Limit == 0 || len(data) <= c.Limit {
		return data, nil
	}
	how := ""
	if c.Gzip {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err := writer.Write(data)
		if err = errors.Join(err, writer.Close()); err != nil {
			return nil, err
		}
		if data, how = packed.Bytes(), " when compressed"; len(data) <= c.Limit {
			return data, nil
		}
	}
	return nil, fmt.Errorf("userData and Strake's own come to %d bytes%s, and the cloud takes %d: "+
		"shorten userData, or have it download what is large", len(data), how, c.Limit)
}

type part struct{ mediaType, content string }

func multipart(parts ...part) []byte {
	// A hash of the parts cannot occur in them.
	boundary := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, parts)))
	data := fmt.Appendf(nil, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n", boundary)
	for _, p := range parts {
		data = fmt.Appendf(data, "\n--%s\nContent-Type: %s; charset=utf-8\n", boundary, p.mediaType)
		// cloud-init garbles anything but ASCII in a part that is not encoded.
		if strings.ContainsFunc(p.content, func(r rune) bool { return r > '~' }) {
			data = append(data, "Content-Transfer-Encoding: base64\n"...)
			p.content = base64.StdEncoding.EncodeToString([]byte(p.content))
		}
		data = fmt.Appendf(data, "\n%s", p.content)
	}
	return fmt.Appendf(data, "\n--%s--\n", boundary)
}
