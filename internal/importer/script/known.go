package script

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/secret"
)

// namesOnly are the commands whose arguments are files, packages, units and devices. One with a * stands for a family.
var namesOnly = strings.Fields(`set cd pwd exit return true false sleep wait shift break continue umask ulimit unset which
	mkdir rmdir touch chmod chown chgrp cp mv ln rm ls cat tee install mktemp stat readlink dirname basename df du sync dd fallocate
	cut tr sort uniq head tail wc seq date uname id nproc hostname tar unzip gzip gunzip xz sha256sum
	yum dnf apt apt-get apt-mark dpkg rpm zypper apk pip pip3 amazon-linux-extras update-ca-trust update-ca-certificates
	systemctl service journalctl timedatectl hostnamectl sysctl modprobe depmod setenforce restorecon udevadm reboot
	mount umount mountpoint mkfs mkfs.* mkswap swapon swapoff lsblk blkid parted growpart resize2fs xfs_growfs mdadm pvcreate vgcreate lvcreate
	ip iptables ip6tables ethtool ufw firewall-cmd groupadd nvidia-smi nodeadm bootstrap.sh setup-local-disks`)

// subcommands are those of other programs whose arguments are names too.
var subcommands = []string{
	"aws s3", "aws ec2", "aws ssm get-parameter", "aws secretsmanager get-secret-value",
	"docker pull", "crictl pull", "git clone", "snap install",
}

// readsText are the commands that look for their arguments or log them.
var readsText = []string{"grep", "egrep", "test", "[", ":", "logger", "jq", "awk"}

func takesNames(name string, args []string) bool {
	line := name + " " + strings.Join(args, " ") + " "
	if name == "unzip" && unzipPassword.MatchString(line) {
		return false
	}
	return slices.ContainsFunc(subcommands, func(start string) bool { return strings.HasPrefix(line, start+" ") }) ||
		slices.ContainsFunc(namesOnly, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // The patterns are valid.
			return matches
		})
}

// settingFiles match the files that hold a system's settings or its logs, in which no program looks for a credential.
var settingFiles = regexp.MustCompile(`^(?:/dev/(?:null|stdout|stderr|console)|/(?:proc|sys|var/log)/.*|/etc/(?:` +
	`hosts|hostname|fstab|motd|issue|timezone|resolv\.conf|sysctl\.conf|modules|chrony\.conf|selinux/config|ssh/sshd_config|docker/daemon\.json|` +
	`(?:sysctl|modules-load|modprobe|logrotate|chrony)\.d/.*|security/limits\..*|(?:systemd|udev|eks|kubernetes/kubelet)/.*))$`)

var (
	flag     = regexp.MustCompile(`^(?:-[A-Za-z]?|--(?:[a-z]+(?:-[a-z]+)*)?)$`)
	location = regexp.MustCompile(`^(?:https?://|/\w+/|\./)[\w./:$-]*$`)
	// pair matches NAME=VALUE, and a long flag with its value after a space.
	pair = regexp.MustCompile(`([\w.-]+)=["']?([^\s,"'=]*)|(--[\w-]+) +([^\s-]\S*)`)
	// switchedOff matches settings such as PasswordAuthentication no, which name a secret and hold none.
	switchedOff = regexp.MustCompile(`(?i)[a-z_]+["']?[ =:]+["']?(?:yes|no|true|false)\b`)
	wordRun     = regexp.MustCompile(`[\pL\pN_]+(?:[!@#%^&*+~?]+[\pL\pN_]+)*`)
	// plainWord has letters or digits, and both only as units and well-known names do.
	plainWord = regexp.MustCompile(`^(?:\pL+|[0-9]{1,10}|[0-9]{1,5}[A-Za-z]{1,3}|[A-Za-z]{1,2}[0-9]{1,4}[a-z]?|` +
		`(?i:ipv|ext|nfs|sha|md|eth|ens|cpu|raid|amd|arm|aarch|base|utf|python|pip|imdsv|nvme[0-9]+n|nat|tcp|udp)[0-9]{1,3}|[0-9]*xlarge)$`)
	unzipPassword = regexp.MustCompile(` -[A-Za-z]*P`)
	login         = regexp.MustCompile(`:\S+@`)
	unitCommand   = regexp.MustCompile(`\bExec[A-Za-z]+=[-@+!:]*(.*)`)
	loginWord     = regexp.MustCompile(`(?i)\b(?:key|login|logon|auth\w*)\b`)
	escapes       = strings.NewReplacer(`\n`, "\n", `\t`, " ", "%s", " ", "%d", " ")
)

func isFlag(word string) bool { return flag.MatchString(word) }

func isLocation(word string) bool { return location.MatchString(word) }

func isEchoOption(word string) bool { return word == "-n" || word == "-e" }

// isData reports whether a text is harmless wherever it goes: it has only numbers, paths, expansions and the like.
func isData(text string) bool {
	usual := []string{expansion, "ok", "done", "ready", "hello", "never", "always", "none"}
	return !slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		return !slices.Contains(usual, strings.ToLower(word)) && (!secret.Evident(word) || isPIN(word))
	})
}

// isSetting reports whether a variable may have a value.
func isSetting(name, value string) bool {
	if strings.Trim(value, expansion) == "" {
		return true
	}
	return isHarmless(name, strings.ReplaceAll(value, expansion+"/", "/a/")) && isArgument(value)
}

// isHarmless doubts long numbers in variables too, whose names are the author's own and may say nothing.
func isHarmless(name, value string) bool {
	return secret.Harmless(name, value) && (!isPIN(value) || name != strings.ToUpper(name))
}

func isPIN(word string) bool { return len(word) > 5 && strings.Trim(word, "0123456789") == "" }

// isArgument reports whether the arguments of a command that takes names give no option a credential.
func isArgument(text string) bool {
	if login.MatchString(text) {
		return false
	}
	for found := pair.FindStringSubmatch(text); found != nil; found = pair.FindStringSubmatch(text) {
		name, value := found[1]+found[3], found[2]+found[4]
		// The value may start a further pair, as in Environment=NAME=VALUE.
		text = text[strings.Index(text, found[0])+len(found[0])-len(value):]
		variable := name == strings.ToUpper(name) && name != "ALL" && name != "LABEL"
		if (secret.Named(name) && name != "--secret-id" || variable) && value != expansion && !isHarmless(name, value) {
			return false
		}
	}
	return true
}

// isProse reports whether a comment, a message or a setting has only ordinary words, and speaks of no credential.
func isProse(text string) bool {
	text = switchedOff.ReplaceAllStringFunc(text, func(found string) string { return strings.Repeat(" ", len(found)) })
	for _, run := range wordRun.FindAllString(text, -1) {
		if secret.Named(run) || slices.ContainsFunc(strings.Split(run, "_"), func(word string) bool { return word != "" && !plainWord.MatchString(word) }) {
			return false
		}
	}
	return !loginWord.MatchString(text) && isArgument(text)
}

func holdSettings(files []string) bool {
	return !slices.ContainsFunc(files, func(file string) bool { return !settingFiles.MatchString(path.Clean(file)) })
}

// mayWrite reports whether a text may go to some files, or to a program.
func mayWrite(text string, files []string, depth int) bool {
	if shellHeader.MatchString(text) {
		return check(text, depth+1, shell) == nil
	}
	for _, found := range unitCommand.FindAllStringSubmatch(text, -1) {
		if check(found[1], depth+1, shell) != nil {
			return false
		}
	}
	return isData(text) || holdSettings(files) && isProse(text) || settingLines(text) == nil
}

// mayEdit is mayWrite for the arguments of sed.
func mayEdit(args, output []string) bool {
	inPlace := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--in-place") || inPlaceFlag.MatchString(arg) })
	if inPlace {
		output = nil
		for i := len(args) - 1; i > 0 && isLocation(args[i]) && strings.Count(args[i], "/") > 1 && !strings.HasSuffix(args[i], "/d"); i-- {
			output = append(output, args[i])
		}
	}
	return len(output) > 0 && holdSettings(output) && isProse(strings.Join(args, " "))
}

var (
	inPlaceFlag  = regexp.MustCompile(`^-[Ernz]*i`)
	downloadFlag = regexp.MustCompile(`^(?:-[fsSLkqv46]*[OoPmXH]?-?|--(?:silent|show-error|fail|location|insecure|quiet|output|output-document|` +
		`retry|retry-delay|max-time|connect-timeout|create-dirs|request|header|no-verbose)|GET|PUT|[0-9]{1,4})$`)
	// plainHeader matches a header whose value is not in the script, or is a short number or a media type.
	plainHeader = regexp.MustCompile(`^[A-Za-z0-9-]+: *(?:Bearer )?\$$|^[A-Za-z0-9-]+-seconds: *[0-9]+$|^(?:Accept|Content-Type): *[a-z]+/[a-z+.-]+$`)
	outputFlag  = regexp.MustCompile(`^(?:-[A-Za-z]*[OoP]|--output.*)$`)
)

// isPlainDownload reports whether curl or wget is given no login, cookie, body or header with a value.
func isPlainDownload(args []string) bool {
	for i, arg := range args {
		saved := i > 0 && outputFlag.MatchString(args[i-1]) && !strings.HasPrefix(arg, "-")
		if !saved && !downloadFlag.MatchString(arg) && !isLocation(arg) && !plainHeader.MatchString(arg) && arg != expansion {
			return false
		}
	}
	return true
}
