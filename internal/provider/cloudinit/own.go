package cloudinit

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The media types by which cloud-init tells parts apart.
const (
	cloudConfig = "text/cloud-config"
	script      = "text/x-shellscript"
)

// theirs is what matters to Strake in the user's own user data.
type theirs struct {
	// mediaType is empty where there is none.
	mediaType string
	hasUsers  bool
	// hasAccount is set if users has an entry for the SSH user, and keys are then that entry's.
	hasAccount bool
	keys       []string
}

// Check returns the error that UserData would for the file's userData, other than its size.
func Check(own, user string) error {
	_, err := UserData(Config{User: user, Own: own})
	return err
}

func read(own, user string) (theirs, error) {
	first, _, _ := strings.Cut(own, "\n")
	switch {
	case own == "":
		return theirs{}, nil
	case strings.HasPrefix(first, "#!"):
		return theirs{mediaType: script}, nil
	case strings.TrimSpace(first) != header:
		return theirs{}, errors.New("userData must begin with the line #cloud-config, or with #! for a script")
	}

	var d struct {
		Users       yaml.Node `yaml:"users"`
		HostKeys    yaml.Node `yaml:"ssh_keys"`
		DeleteKeys  *bool     `yaml:"ssh_deletekeys"`
		DisableRoot bool      `yaml:"disable_root"`
	}
	if err := yaml.Unmarshal([]byte(own), &d); err != nil {
		return theirs{}, fmt.Errorf("userData is not a valid cloud-config document: %w", err)
	}
	var entries []yaml.Node
	switch {
	case !d.HostKeys.IsZero(), d.DeleteKeys != nil && !*d.DeleteKeys:
		return theirs{}, errors.New("userData sets the host keys, which Strake makes and pins: remove ssh_keys and ssh_deletekeys")
	case d.DisableRoot && user == "root":
		return theirs{}, errors.New("userData has disable_root, and Strake logs in as root: remove it, or set ssh.user")
	case !d.Users.IsZero() && (d.Users.Decode(&entries) != nil || entries == nil):
		return theirs{}, errors.New("users in userData must be a list, so that Strake can add its account")
	}

	found := theirs{mediaType: cloudConfig, hasUsers: !d.Users.IsZero()}
	for _, entry := range entries {
		var a struct {
			Name   string   `yaml:"name"`
			Keys   []string `yaml:"ssh_authorized_keys"`
			Dashed []string `yaml:"ssh-authorized-keys"`
		}
		if err := entry.Decode(&a); a.Name == user {
			if err != nil {
				return theirs{}, fmt.Errorf("ssh_authorized_keys of %s in userData must be a list: %w", user, err)
			}
			found.hasAccount = true
			found.keys = append(append(found.keys, a.Keys...), a.Dashed...)
		}
	}
	return found, nil
}
