package pulumi

import (
	"strings"

	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
	"github.com/strake-k8s/strake/internal/secret"
)

// boot reads what a node does as it starts. overrideKey is the input that replaces all of its user data.
func (p *program) boot(pool *toeks.Pool, f *importer.Field, overrideKey string) {
	switch override := f.Get(overrideKey).ScreenUserData(); {
	case override.Text() == "":
	case strings.Contains(override.Text(), "bootstrap.sh"):
		override.Skip("AL2023 has no bootstrap.sh, and Strake joins the node: use eks.kubeletArgs or eks.bootstrap")
	case pool.Managed && pool.EKS.AMI == "":
		override.Skip("a managed pool with user data of its own needs eks.ami: without it, use userData and eks.bootstrap")
	default:
		pool.EKS.UserDataOverride = override.Text()
		override.Note(pool.At("eks", "userDataOverride"), "this has to join the node to the new cluster, whose endpoint and CA are not the old one's")
	}
	if pool.Bottlerocket() {
		settings := f.Get("bottlerocketSettings")
		pool.Boot(toeks.Object(settings.Get("settings")))
		settings.SkipRest("Bottlerocket has all its settings under settings")
		toeks.Retire(f, "nodeUserData kubeletExtraArgs bootstrapExtraArgs nodeadmExtraOptions", "Bottlerocket takes only its own settings")
		return
	}
	toeks.Retire(f, "bottlerocketSettings", "the pool does not run Bottlerocket")
	if args := f.Get("kubeletExtraArgs").Screen(); args != nil {
		kubeletArgs(pool, args, args.Text())
	}
	bootstrapArgs(pool, f.Get("bootstrapExtraArgs").Screen())
	if script := f.Get("nodeUserData").ScreenUserData(); userData(pool, script) {
		script.Note(pool.At("userData"), "this runs before the node joins, and no longer after")
	}
	for _, option := range f.Get("nodeadmExtraOptions").Items() {
		content := option.Get("content")
		if !strings.HasPrefix(option.Get("contentType").Text(), "application/node.eks.aws") {
			userData(pool, content.ScreenUserData())
		} else if spec, ok := toeks.NodeConfig(content); ok {
			// nodeadm joins the flags of its documents, and replaces all else.
			flags := append(kubeletFlags(pool), content.Get("spec", "kubelet", "flags").Texts()...)
			if pool.Boot(spec); len(flags) > 0 {
				pool.Boot(flags, "kubelet", "flags")
			}
		} else {
			content.Skip("it is not one NodeConfig")
		}
	}
}

func kubeletFlags(pool *toeks.Pool) []string {
	kubelet, _ := pool.EKS.Bootstrap["kubelet"].(map[string]any)
	flags, _ := kubelet["flags"].([]string)
	return flags
}

// userData reports whether the field became the pool's script.
func userData(pool *toeks.Pool, f *importer.Field) bool {
	switch text := f.Text(); {
	case text == "":
	case pool.UserData != "":
		f.Skip("a pool has one userData: join the two")
	case !strings.HasPrefix(text, "#!") && !strings.HasPrefix(text, "#cloud-config"):
		f.Skip("it begins with neither #! nor #cloud-config")
	default:
		pool.UserData = text
		return true
	}
	return false
}

type flag struct{ name, value string }

// flags reads a command line on which a value follows its flag after = or a space.
func flags(f *importer.Field, line string) []flag {
	words, closed := importer.Words(line)
	if !closed {
		f.Skip("a quote is not closed")
		return nil
	}
	var all []flag
	for _, word := range words {
		if name, value, _ := strings.Cut(word.Text, "="); strings.HasPrefix(name, "--") && !strings.Contains(name, " ") && !wantsLine(all) {
			all = append(all, flag{name, value})
		} else if len(all) > 0 && all[len(all)-1].value == "" {
			all[len(all)-1].value = word.Text
		} else {
			f.Alter("a word of it belongs to no flag")
		}
	}
	return all
}

// wantsLine reports whether the last flag is waiting for a value that itself begins like a flag.
func wantsLine(all []flag) bool {
	return len(all) > 0 && all[len(all)-1] == flag{name: "--kubelet-extra-args"}
}

func kubeletArgs(pool *toeks.Pool, f *importer.Field, line string) {
	for _, arg := range flags(f, line) {
		text := arg.name
		if arg.value != "" {
			text += "=" + arg.value
		}
		// Pulumi's line goes through a shell, and Strake's flags do not.
		switch {
		case strings.ContainsAny(text, " \t\n$`"):
			f.Alter("%.80s has a space or a shell's expansion, which a flag here cannot have", arg.name)
		case !secret.Harmless(arg.name, arg.value):
			f.Alter("the value of %.80s may be a secret, which is never copied: carry it over yourself", arg.name)
		default:
			pool.EKS.KubeletArgs = append(pool.EKS.KubeletArgs, text)
		}
	}
}

// bootstrapArgs translates the flags of bootstrap.sh that NodeConfig has a place for.
func bootstrapArgs(pool *toeks.Pool, f *importer.Field) {
	var left []string
	for _, arg := range flags(f, f.Text()) {
		switch {
		case arg.name == "--kubelet-extra-args":
			kubeletArgs(pool, f, arg.value)
		case arg.name == "--dns-cluster-ip":
			pool.Boot([]string{arg.value}, "kubelet", "config", "clusterDNS")
		case arg == flag{"--local-disks", "raid0"}:
			pool.Boot("RAID0", "instance", "localStorage", "strategy")
		case arg == flag{"--local-disks", "mount"}:
			pool.Boot("Mount", "instance", "localStorage", "strategy")
		case arg != flag{"--container-runtime", "containerd"}:
			left = append(left, arg.name)
		}
	}
	if left != nil {
		f.Alter("AL2023 has no bootstrap.sh, and NodeConfig nothing for %.200s", strings.Join(left, ", "))
	}
}
