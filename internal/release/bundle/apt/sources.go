package apt

import (
	"fmt"
	"os"
	"strings"
)

// Sources returns a sources.list for a system's own servers, signed by the keyring that this computer has for it.
func Sources(system, arch string) (string, error) {
	var distribution, suite string
	switch system {
	case "debian-12":
		distribution, suite = "debian", "bookworm"
	case "debian-13":
		distribution, suite = "debian", "trixie"
	case "ubuntu-22.04":
		distribution, suite = "ubuntu", "jammy"
	case "ubuntu-24.04":
		distribution, suite = "ubuntu", "noble"
	case "ubuntu-26.04":
		distribution, suite = "ubuntu", "resolute"
	default:
		return "", fmt.Errorf("%q is not a system that Strake knows: use debian-12, debian-13, ubuntu-22.04, ubuntu-24.04 or ubuntu-26.04", system)
	}

	server, security := "http://deb.debian.org/debian", "http://deb.debian.org/debian-security"
	components, keyringPackage := "main", "debian-archive-keyring"
	if distribution == "ubuntu" {
		server = "http://archive.ubuntu.com/ubuntu"
		if arch != "amd64" {
			server = "http://ports.ubuntu.com/ubuntu-ports"
		}
		security, components, keyringPackage = server, "main universe", "ubuntu-keyring"
	}
	keyring := "/usr/share/keyrings/" + distribution + "-archive-keyring.gpg"
	if _, err := os.Stat(keyring); err != nil {
		return "", fmt.Errorf("the packages of %s cannot be verified without %s: "+
			"run this on Debian or Ubuntu, with the package %s installed", system, keyring, keyringPackage)
	}
	var list strings.Builder
	for _, source := range []string{server + " " + suite, server + " " + suite + "-updates", security + " " + suite + "-security"} {
		fmt.Fprintf(&list, "deb [signed-by=%s] %s %s\n", keyring, source, components)
	}
	return list.String(), nil
}
