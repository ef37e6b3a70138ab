package support

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/secret"
)

const (
	// shortest keeps a value that is in every other line from garbling them all, which would also give it away.
	shortest = 4
	// shortestPassword is the length from which even an ordinary word is suspected, if it is a setting's whole value.
	shortestPassword = 8
)

// vocabulary are words of scripts and flags that the logs are full of.
const vocabulary = `kube-apiserver kube-controller-manager kube-scheduler kube-proxy kube-system kube-dns kubernetes kubelet kubeadm
	kubectl containerd coredns etcd systemd strake metrics-server local-path-provisioner control-plane cluster.local localhost
	kubernetes.default.svc.cluster.local front-proxy-client InternalIP ExternalIP Hostname`

// secrets are the values that are known, or suspected, to be secret. It is safe for concurrent use.
type secrets struct {
	redactor *secret.Redactor
	// public are the names that the archive is about.
	public map[string]bool

	mu    sync.Mutex
	known map[string]bool
}

func newSecrets(file *config.Cluster, redactor *secret.Redactor) *secrets {
	s := &secrets{redactor: redactor, public: map[string]bool{file.Name: true}, known: map[string]bool{}}
	for word := range strings.FieldsSeq(vocabulary) {
		s.public[word] = true
	}
	contents := map[string]bool{}
	for _, node := range file.Nodes {
		s.public[node.Name], s.public[node.Hostname], s.public[node.Pool] = true, true, true
		for _, service := range node.Services {
			for _, f := range service.Files {
				if f.Content != nil {
					contents[*f.Content] = true
				}
			}
		}
		for _, registry := range node.Registries {
			if registry.Password != "" {
				// This is what an Authorization header encodes.
				s.learn(registry.Username + ":" + registry.Password)
			}
		}
	}
	for content := range contents {
		s.learnSetting("content", content)
	}
	return s
}

// learn takes a value, and each of its lines, for a secret.
func (s *secrets) learn(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, part := range append(strings.Split(value, "\n"), value) {
		if part = strings.TrimSpace(part); len(part) >= shortest && !s.public[part] && !secret.IsSwitch(part) {
			s.known[part] = true
		}
	}
}

var (
	// word is a run without what a shell, a list or a flag puts between values.
	word       = regexp.MustCompile("[^\\s\"'`=,;|&<>(){}\\[\\]]+")
	quotation  = regexp.MustCompile(`"([^"\n]+)"|'([^'\n]+)'`)
	assignment = regexp.MustCompile(`([\w.-]+)["']?(?:[ \t]*[=:][ \t]*|[ \t]+)("[^"\n]*"|'[^'\n]*'|[^\s"';]+)`)
	// ordinary matches what is likelier a word of the language, a flag or a variable than a password.
	ordinary = regexp.MustCompile(`^(?:[A-Z]?[a-z]{1,11}[.:]?|[A-Z]{1,11}|--[a-z-]+|\$\w+|[\W_]+|.{1,5})$`)
	withUser = regexp.MustCompile(`[a-z]+://[^/\s]+@[^/\s"']+`)
)

// harmless is secret.Harmless, and also knows the cluster's own names.
func (s *secrets) harmless(name, value string) bool {
	return secret.Harmless(name, value) || !secret.Named(name) && !secret.Holds(value) && strings.Trim(word.ReplaceAllStringFunc(value, func(w string) string {
		if s.public[w] || secret.Evident(w) {
			return ""
		}
		return w
	}), ",=") == ""
}

// learnSetting learns what may be secret in a value that was masked, which may be a whole script or file.
func (s *secrets) learnSetting(name, value string) {
	switch {
	case secret.Named(name) && !strings.HasPrefix(value, "/etc/kubernetes/"):
		s.learn(value)
	case secret.Named(name) || s.harmless(name, value):
		return
	case len(value) >= shortestPassword && !strings.Contains(value, "\n"):
		s.learn(value)
	}
	s.learnURLs(value)
	for line := range strings.Lines(value) {
		candidates := append(word.FindAllString(line, -1), strings.TrimSpace(line))
		for _, match := range quotation.FindAllStringSubmatch(line, -1) {
			candidates = append(candidates, match[1]+match[2])
		}
		for _, candidate := range slices.DeleteFunc(candidates, ordinary.MatchString) {
			if !s.harmless("", candidate) {
				s.learn(candidate)
			}
		}
		// Matches must overlap, or the name in `export PASSWORD=x` would pass for the value of export.
		for match := assignment.FindStringSubmatchIndex(line); match != nil; match = assignment.FindStringSubmatchIndex(line) {
			name, value := line[match[2]:match[3]], strings.Trim(line[match[4]:match[5]], `"'`)
			if spaced := strings.TrimSpace(line[match[3]:match[4]]) == ""; secret.Named(name) && (!spaced || name[0] == '-') {
				s.learn(value)
			}
			line = line[match[3]:]
		}
	}
}

func (s *secrets) learnURLs(text string) {
	if !strings.Contains(text, "@") {
		return
	}
	for _, address := range withUser.FindAllString(text, -1) {
		if parsed, err := url.Parse(address); err == nil {
			password, _ := parsed.User.Password()
			s.learn(password)
			s.learn(parsed.User.Username() + ":" + password)
		}
	}
}
