package drift

import (
	"regexp"
	"slices"
	"strings"
)

const (
	corefileKey = "Corefile"
	// savedCorefileKey has the text that the last repair replaced.
	savedCorefileKey = "Corefile-before-repair"
)

// entry is a server block, or a plugin or an option in one.
type entry struct {
	words    []string
	children []entry
	// start and end are offsets in the text. open is the one after its brace, or 0 if it has no block.
	start, open, end int
}

// token matches a comment, a quoted word, a word, or the end of a line.
var token = regexp.MustCompile(`#.*|"(?:[^"\\]|\\[\s\S])*"|[^\s#]+|\n`)

// parseCorefile returns the server blocks and snippets, and whether the braces match.
func parseCorefile(text string) ([]entry, bool) {
	stack, fresh := []*entry{{}}, true
	for _, at := range token.FindAllStringIndex(text, -1) {
		word, parent := text[at[0]:at[1]], stack[len(stack)-1]
		var last *entry
		if n := len(parent.children); n > 0 {
			last = &parent.children[n-1]
		}
		switch {
		case word[0] == '#':
		case word == "\n":
			// A list of zones goes on after a comma.
			fresh = fresh || !strings.HasSuffix(text[:last.end], ",")
		case word == "{" && last != nil:
			last.open, stack, fresh = at[1], append(stack, last), true
		case word == "}" && len(stack) > 1:
			parent.end, stack, fresh = at[1], stack[:len(stack)-1], true
		case word == "{" || word == "}":
			return nil, false
		case fresh:
			parent.children, fresh = append(parent.children, entry{words: []string{word}, start: at[0], end: at[1]}), false
		default:
			last.words, last.end = append(last.words, word), at[1]
		}
	}
	blocks := stack[0].children
	return blocks, len(stack) == 1 && !slices.ContainsFunc(blocks, func(b entry) bool { return b.open == 0 && b.words[0] != "import" })
}

func find(entries []entry, name string) (entry, bool) {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.words[0] == name }); i >= 0 {
		return entries[i], true
	}
	return entry{}, false
}

// covers returns how closely the best of some zones fits a domain on port 53, or -1 if none has it.
func covers(zones []string, domain string) int {
	best := -1
	for _, zone := range zones {
		zone = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.Trim(zone, `",`)), "dns://"), ":53")
		// Only the pod knows what a variable stands for.
		if zone = strings.Trim(zone, "."); zone == "" || strings.HasSuffix("."+domain, "."+zone) || strings.Contains(zone, "{$") {
			best = max(best, len(zone))
		}
	}
	return best
}

// plugins returns those of a block with the snippets that it imports, and whether it imports files too, which cannot be seen.
func plugins(block entry, blocks []entry) (all []entry, importsFiles bool) {
	for _, e := range block.children {
		if e.words[0] != "import" || len(e.words) < 2 {
			all = append(all, e)
			continue
		}
		snippet, found := find(blocks, "("+e.words[1]+")")
		all, importsFiles = append(all, snippet.children...), importsFiles || !found
	}
	return all, importsFiles
}

// blockFor returns the server block that is asked for a domain.
func blockFor(blocks []entry, domain string) (block entry, found bool) {
	best := -1
	for _, b := range blocks {
		if fit := covers(b.words, domain); b.open > 0 && fit > best {
			block, best = b, fit
		}
	}
	return block, best >= 0
}

// repairCorefile returns a Corefile as it is if it serves the domain of kubeadm's, and answers the pods' probes. Otherwise
// it names the problem, and takes no more from kubeadm's than it has to.
func repairCorefile(text, kubeadms string) (repaired, problem string) {
	defaults, _ := parseCorefile(kubeadms)
	if blocks, readable := parseCorefile(text); len(blocks) == 0 || !readable {
		return kubeadms, "it is empty or cannot be read"
	}
	var problems []string
	for _, block := range defaults {
		if kubernetes, found := find(block.children, "kubernetes"); found && len(kubernetes.words) > 1 {
			for _, name := range []string{"kubernetes", "health", "ready"} {
				if text, problem = withPlugin(text, kubeadms, block, kubernetes.words[1], name); problem != "" {
					problems = append(problems, problem)
				}
			}
		}
	}
	return text, strings.Join(problems, ", ")
}

// withPlugin gives a Corefile that lacks it one of the plugins in a block of kubeadm's.
func withPlugin(text, kubeadms string, theirs entry, domain, name string) (repaired, problem string) {
	blocks, _ := parseCorefile(text)
	plugin, needed := find(theirs.children, name)
	block, hasBlock := blockFor(blocks, domain)
	_, importsBlocks := find(blocks, "import")
	all, importsPlugins := plugins(block, blocks)
	own, hasOwn := find(all, name)
	wanted, problem := kubeadms[plugin.start:plugin.end], "it does not serve "+domain
	if name != "kubernetes" {
		// The probes are answered for the whole process, whichever block names them.
		needed = needed && !slices.ContainsFunc(blocks, func(b entry) bool { _, has := find(b.children, name); return has })
		problem = "it lacks the plugin " + name
	}
	switch {
	case !needed, !hasBlock && importsBlocks, !hasOwn && importsPlugins, hasOwn && (len(own.words) == 1 || covers(own.words[1:], domain) >= 0):
		return text, ""
	case !hasBlock:
		return strings.TrimRight(text, "\n") + "\n" + kubeadms[theirs.start:theirs.end] + "\n", problem
	case hasOwn:
		// A block can have that plugin only once.
		return text[:own.start] + wanted + text[own.end:], problem
	default:
		return text[:block.open] + "\n    " + wanted + "\n" + strings.TrimPrefix(text[block.open:], "\n"), problem
	}
}
